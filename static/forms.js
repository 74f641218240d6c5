// Filters that apply as they are typed, and forms that are sent by script, as only that can add the sign-in's secret.

import { showTrouble } from "./dom.js";
import { refresh } from "./live.js";
import { fetchPage, showPage } from "./pages.js";
import { forgetSession, request } from "./session.js";

const TYPING_PAUSE_MS = 200;

let typingTimer = 0;
/** @type {WeakSet<HTMLFormElement>} */
const beingSent = new WeakSet();

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter]
 */
function fieldsOf(form, submitter) {
  return new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));
}

/** @param {HTMLFormElement} form */
function applyFilters(form) {
  const query = new URLSearchParams([...fieldsOf(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  return refresh("[data-live], [data-filtered]");
}

/**
 * A form has its question in `data-confirm`, or names in `data-ask` where the gateway words one for its fields.
 * @param {HTMLFormElement} form
 */
async function isConfirmed(form) {
  let question = form.dataset.confirm;
  if (form.dataset.ask) {
    const answer = await (await request(`${form.dataset.ask}?${fieldsOf(form)}`)).json();
    if (answer.error) throw new Error(answer.error.message.replaceAll("`", ""));
    question = answer.question;
  }
  return !question || confirm(question);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  const body = fieldsOf(form, submitter);
  if (!(await isConfirmed(form))) return;
  const fetched = await fetchPage(form.action, { method: "POST", body });
  if (!fetched) return;
  if (fetched.problem) throw new Error(fetched.problem);

  if ("inPlace" in form.dataset) {
    await refresh("[data-live]");
  } else if (fetched.url.href === form.action) {
    // The answer is a report, with no address of its own.
    showPage(fetched.page);
    scrollTo(0, 0);
  } else if (fetched.url.pathname === location.pathname) {
    history.replaceState(history.state, "", fetched.url);
    showPage(fetched.page);
  } else {
    location.assign(fetched.url);
  }
}

/** @param {HTMLFormElement} form */
async function signOut(form) {
  // The request has the secret by the time that is forgotten.
  const sent = fetchPage(form.action, { method: "POST" });
  forgetSession();
  await sent;
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if ("filter" in form.dataset) {
    event.preventDefault();
    return applyFilters(form);
  }
  if (form.method !== "post") return;
  event.preventDefault();
  if (beingSent.has(form)) return;
  beingSent.add(form);
  showTrouble("action", "");
  try {
    await ("signOut" in form.dataset ? signOut(form) : send(form, event.submitter));
  } catch (error) {
    showTrouble("action", error instanceof Error ? error.message : String(error));
  } finally {
    beingSent.delete(form);
  }
}

/** @param {Event} event */
function filterSoon({ target }) {
  const form = target instanceof Element && target.closest("form[data-filter]");
  if (!(form instanceof HTMLFormElement)) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => applyFilters(form), target instanceof HTMLSelectElement ? 0 : TYPING_PAUSE_MS);
}

export function handleForms() {
  document.addEventListener("input", filterSoon);
  document.addEventListener("submit", submit);
}
