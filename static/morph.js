// Making a part of the page equal to a fresh copy, with as few changes as possible.
//
// A node that stays keeps its focus, its selection and its scroll position, and a press on it still ends in a click.

/**
 * An `id` or a `data-key` ties an element to what it stands for. Other nodes are paired in their order.
 * @param {Node} node
 */
function keyOf(node) {
  return `${node.nodeName} ${node instanceof Element ? node.id || (node.getAttribute("data-key") ?? "") : ""}`;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    // What is unfolded is the reader's choice.
    if (name === "open") continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of old.childNodes) {
    const key = keyOf(child);
    if (!unpaired.get(key)?.push(child)) unpaired.set(key, [child]);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const partner = unpaired.get(keyOf(child))?.shift();
    if (partner) morph(partner, child);
    return partner ?? child;
  });
  for (const leftOver of [...unpaired.values()].flat()) leftOver.remove();

  let next = old.firstChild;
  for (const child of wanted) {
    // The white space around an element is moved rather than the element.
    while (child instanceof Element && next instanceof Text) next = next.nextSibling;
    if (child === next) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh This is used up.
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Element && fresh instanceof Element) {
    copyAttributes(old, fresh);
    copyChildren(old, fresh);
  } else {
    old.nodeValue = fresh.nodeValue;
  }
}
