// Fetching pages, and putting one in place of the current one.

import { find, showTrouble } from "./dom.js";
import { request } from "./session.js";

/** @typedef {{ page: Document, url: URL, problem: string }} Fetched `problem` is empty if all went well. */

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Fetched | null>} This is null if the gateway does not answer, which has then been shown.
 */
export async function fetchPage(url, options) {
  try {
    const response = await request(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const failure = page.getElementById("failure")?.textContent ?? `The gateway answered ${response.status}.`;
    showTrouble("connection", "");
    return { page, url: new URL(response.url), problem: response.ok ? "" : failure };
  } catch {
    showTrouble("connection", "The gateway does not answer. Is it still running?");
    return null;
  }
}

/** @param {Document} page */
export function showPage(page) {
  document.title = page.title;
  for (const selector of ["#banner", "#content"]) {
    find(selector, HTMLElement).replaceWith(find(selector, HTMLElement, page));
  }
  announceChange();
}

export function announceChange() {
  document.dispatchEvent(new Event("pagechange"));
}

export function isShell() {
  return document.querySelector("[data-shell]") !== null;
}

/** The gateway answers a link with an empty shell, as only a script can send the sign-in's secret. */
export async function fillShell() {
  const fetched = await fetchPage(location.href);
  if (!fetched) return;
  if (!fetched.page.getElementById("content")) return showTrouble("connection", fetched.problem);
  // The browser cannot bring the reader back to a place that was not there when it tried.
  const scrollY = history.state?.scrollY ?? 0;
  if (fetched.url.pathname !== location.pathname) return location.replace(fetched.url);
  showPage(fetched.page);
  scrollTo(0, scrollY);
  addEventListener("scrollend", () => history.replaceState({ scrollY: window.scrollY }, ""));
}
