// Keeping the reader's place while the page changes.

const LANDMARKS = "#content :is([id], [data-key])";

/** @param {Element} element */
function topOf(element) {
  return element.getBoundingClientRect().top;
}

/** At the very top of a page nothing is held, so that new rows come into view. */
function landmarksInView() {
  const isInView = (/** @type {Element} */ element) => topOf(element) > 0 && topOf(element) < innerHeight;
  return scrollY === 0 ? [] : [...document.querySelectorAll(LANDMARKS)].filter(isInView);
}

/**
 * Scrolls so that a button under the pointer stays there, or else most of what is in view.
 * @param {() => void} change
 */
export function keepingPlace(change) {
  const focused = document.activeElement;
  const aimedAt = document.querySelector("[data-aimed]:hover")?.closest("tr, li");
  const landmarks = (aimedAt ? [aimedAt] : landmarksInView()).map((element) => ({ element, top: topOf(element) }));

  change();

  const shifts = landmarks.filter(({ element }) => element.isConnected).map(({ element, top }) => topOf(element) - top);
  const shift = shifts.sort((a, b) => a - b)[Math.floor(shifts.length / 2)] ?? 0;
  // A short page has to grow before it can scroll.
  if (aimedAt && shift > 0) document.body.style.minHeight = `${scrollY + innerHeight + shift}px`;
  if (shift !== 0) scrollBy(0, shift);
  // A row that moves up the list loses the focus on its way.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}
