// A click on a button with `data-aimed` counts only if that button is the one that the user was aiming at.

import { showTrouble } from "./dom.js";

/** A hand that is already on its way needs about this long to notice that its target has moved. */
const REACTION_MS = 1000;

/** @type {{ button: Element, area: DOMRect, leftAt: number }[]} */
let vacated = [];
let pointer = { x: 0, y: 0 };

/**
 * Remembers the places that buttons leave.
 * @param {() => void} change
 */
export function watchingButtons(change) {
  const before = [...document.querySelectorAll("[data-aimed]")].map((button) => ({ button, area: button.getBoundingClientRect() }));
  change();
  const leftAt = performance.now();
  const moved = before.filter(({ button, area }) => !button.isConnected || Math.abs(button.getBoundingClientRect().top - area.top) > 1);
  // Under a resting pointer, the user may not be looking at all.
  const stillCounting = vacated.filter((place) => isRecent(place) || covers(place.area, pointer));
  vacated = [...stillCounting, ...moved.map((place) => ({ ...place, leftAt }))];
}

/** @param {{ leftAt: number }} place */
function isRecent({ leftAt }) {
  return performance.now() - leftAt < REACTION_MS;
}

/**
 * @param {DOMRect} area
 * @param {{ x: number, y: number }} point
 */
function covers(area, { x, y }) {
  return x >= area.left && x <= area.right && y >= area.top && y <= area.bottom;
}

/** @param {PointerEvent} event */
function followPointer({ x, y }) {
  if (Math.hypot(x - pointer.x, y - pointer.y) < 3) return;
  pointer = { x, y };
  vacated = vacated.filter(isRecent);
}

/** @param {MouseEvent} event */
function checkClick(event) {
  const button = event.target instanceof Element && event.target.closest("[data-aimed]");
  // The keyboard's clicks have no count, and its focus stays with a button that moves.
  if (!button || event.detail === 0) return;
  if (event.detail > 1) {
    event.preventDefault();
  } else if (vacated.some((place) => place.button !== button && covers(place.area, event))) {
    event.preventDefault();
    vacated = [];
    showTrouble("action", "The list moved under the pointer, so nothing was cancelled. Click again if this is the right run.");
  }
}

export function guardAimedButtons() {
  addEventListener("pointermove", followPointer);
  addEventListener("click", checkClick);
}
