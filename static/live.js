// Parts of a page that keep themselves current.
//
// An element with `data-live` is made equal to its namesake in a fresh copy of the page, so the server stays the only
// place where anything is rendered.

import { watchingButtons } from "./aim.js";
import { showTrouble } from "./dom.js";
import { morph } from "./morph.js";
import { announceChange, fetchPage, fillShell, isShell } from "./pages.js";
import { keepingPlace } from "./place.js";

const REFRESH_EVERY_MS = 1500;

/** This has the number of the latest refresh that was asked for, by its selector. */
const latest = new Map();

/**
 * @param {string} selector The parts to renew.
 * @param {string} [url]
 */
export async function refresh(selector, url = location.href) {
  const [address, parts] = [location.href, [...document.querySelectorAll(selector)]];
  const mine = (latest.get(selector) ?? 0) + 1;
  latest.set(selector, mine);
  const fetched = await fetchPage(url);
  if (!fetched || mine !== latest.get(selector) || address !== location.href) return;
  if (fetched.problem) return showTrouble("connection", fetched.problem);

  const renew = () => {
    for (const old of parts) {
      const fresh = fetched.page.getElementById(old.id);
      if (fresh) morph(old, fresh);
    }
  };
  watchingButtons(() => keepingPlace(renew));
  announceChange();
}

async function refreshLiveParts() {
  if (isShell()) return fillShell();
  return refresh("[data-live]", document.querySelector("#content [data-live]") ? location.href : "/banner");
}

export function keepLive() {
  setTimeout(async () => {
    try {
      if (!document.hidden) await refreshLiveParts();
    } finally {
      keepLive();
    }
  }, REFRESH_EVERY_MS);
}
