// Small helpers for the page.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, kind, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * The gateway's messages mark commands and names with backticks.
 * @param {string} message
 * @returns {(string | Node)[]}
 */
export function prose(message) {
  const pieces = message.split("`");
  if (pieces.length % 2 === 0) return [message];
  const code = (/** @type {string} */ textContent) => Object.assign(document.createElement("code"), { textContent });
  return pieces.map((piece, index) => (index % 2 === 1 ? code(piece) : piece));
}

/** @type {Record<"action" | "connection", string>} */
const troubles = { action: "", connection: "" };

/**
 * Each source clears only its own message, so that a live update does not wipe out why an action failed.
 * @param {keyof typeof troubles} source
 * @param {string} message This is empty when all is well.
 */
export function showTrouble(source, message) {
  troubles[source] = message;
  const notice = find("#trouble", HTMLElement);
  const shown = troubles.connection || troubles.action;
  if (notice.textContent !== shown) notice.textContent = shown;
  notice.hidden = !shown;
}
