// What every page shares: parts that keep themselves current, filters, copy buttons and confirmations.
//
// An element with `data-live` is replaced by its namesake from a fresh copy of the page, so the
// server stays the only place where anything is rendered.

const REFRESH_EVERY_MS = 1500;
const TYPING_PAUSE_MS = 200;

let latestRefresh = 0;
let isPointerDown = false;

/** @param {string} message Empty when all is well. */
function showTrouble(message) {
  const notice = document.getElementById("trouble");
  if (notice && notice.textContent !== message) {
    notice.textContent = message;
    notice.hidden = !message;
  }
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Document | null>} Null if it failed, which has then been shown.
 */
async function fetchPage(url, options) {
  try {
    const response = await fetch(url, options);
    if (new URL(response.url).pathname === "/sign-in") {
      location.reload();
      return null;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    showTrouble(response.ok ? "" : (page.getElementById("failure")?.textContent ?? `The gateway answered ${response.status}.`));
    return response.ok ? page : null;
  } catch {
    showTrouble("The gateway does not answer. Is it still running?");
    return null;
  }
}

/**
 * Keeps what the reader has unfolded, and where the keyboard is.
 * @param {Element} old
 * @param {Element} fresh
 */
function swap(old, fresh) {
  for (const unfolded of old.querySelectorAll("details[id][open]")) {
    fresh.querySelector(`#${unfolded.id}`)?.setAttribute("open", "");
  }
  if (old.isEqualNode(fresh)) return;
  const focusable = "a, button, summary, [tabindex]";
  const focused = [...old.querySelectorAll(focusable)].find((element) => element === document.activeElement);
  const place = focused ? [...old.querySelectorAll(focusable)].indexOf(focused) : -1;
  old.replaceWith(fresh);
  // By place only among links: the button that is now in that place belongs to another run.
  const neighbour = fresh.querySelectorAll(focusable)[place];
  const successor = (focused?.id && document.getElementById(focused.id)) || (neighbour?.matches("button") ? null : neighbour);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * @param {string} selector The parts to renew.
 * @param {string} [url]
 */
async function refresh(selector, url = location.href) {
  const mine = ++latestRefresh;
  const page = await fetchPage(url);
  if (!page || mine !== latestRefresh || isPointerDown) return;
  for (const old of document.querySelectorAll(selector)) {
    const fresh = page.getElementById(old.id);
    if (fresh) swap(old, fresh);
  }
}

async function keepLive() {
  const isSelecting = getSelection()?.type === "Range";
  if (!document.hidden && !isSelecting && document.querySelector("[data-live]")) await refresh("[data-live]");
  setTimeout(keepLive, REFRESH_EVERY_MS);
}

/** @param {HTMLFormElement} form */
function applyFilters(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string" && value) query.set(name, value);
  }
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  return refresh("[data-live], [data-filtered]");
}

let typingTimer = 0;
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form[data-filter]");
  if (form instanceof HTMLFormElement) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => applyFilters(form), target instanceof HTMLSelectElement ? 0 : TYPING_PAUSE_MS);
  }
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) {
    event.preventDefault();
  } else if ("filter" in form.dataset) {
    event.preventDefault();
    await applyFilters(form);
  } else if ("inPlace" in form.dataset) {
    event.preventDefault();
    if (await fetchPage(form.action, { method: "POST" })) await refresh("[data-live]");
  }
});

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLElement) || !target.dataset.copy) return;
  const text = document.getElementById(target.dataset.copy)?.textContent ?? "";
  target.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Cannot copy");
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

// A click would be lost if its button were replaced between press and release.
for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => (isPointerDown = name === "pointerdown"));
}

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `cursor_relay_zone=${zone}; Path=/; SameSite=Strict; Max-Age=31536000`;

const loading = document.querySelector("[data-load]");
if (loading instanceof HTMLElement) void refresh("[data-load]", loading.dataset.load);
setTimeout(keepLive, zone === document.documentElement.dataset.zone ? REFRESH_EVERY_MS : 0);
