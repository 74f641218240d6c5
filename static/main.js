// What every page does.

import { guardAimedButtons } from "./aim.js";
import { showTrouble } from "./dom.js";
import { handleForms } from "./forms.js";
import { keepLive, refresh } from "./live.js";
import { announceChange, fillShell, isShell } from "./pages.js";
import { startPlayground } from "./playground.js";

const COPIED_FOR_MS = 1500;

/** @param {MouseEvent} event */
async function copyOrDismiss({ target }) {
  if (!(target instanceof HTMLElement)) return;
  if (target.id === "trouble") showTrouble("action", "");
  if (!target.dataset.copy) return;
  const text = document.getElementById(target.dataset.copy)?.textContent ?? "";
  target.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Cannot copy");
  setTimeout(() => (target.textContent = "Copy"), COPIED_FOR_MS);
}

/** @type {WeakSet<Element>} */
const started = new WeakSet();

function startNewParts() {
  for (const part of document.querySelectorAll("#playground, [data-load]")) {
    if (started.has(part) || !(part instanceof HTMLElement)) continue;
    started.add(part);
    if (part instanceof HTMLFormElement) startPlayground(part);
    else void refresh("[data-load]", part.dataset.load);
  }
}

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `cursor_relay_zone=${zone}; Path=/; SameSite=Strict; Max-Age=31536000`;

document.addEventListener("click", copyOrDismiss);
document.addEventListener("pagechange", startNewParts);
guardAimedButtons();
handleForms();
if (isShell()) await fillShell();
else announceChange();
keepLive();
