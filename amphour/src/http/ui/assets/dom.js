// Builds elements, and brings those on the screen into line with them.
//
// Text only ever becomes a text node, so nothing that a client stored can turn into markup.

/** @typedef {Node | string | number | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */

const SVG_TAGS = new Set(["svg", "path", "line"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onpointermove", "onpointerleave"];
// Controls but tab and line feed, and marks that hide or reorder the text around them.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g;
/** The attributes that a person reads or hears. */
const WORDED = new Set(["title", "aria-label"]);

/** @param {string} text */
export function visible(text) {
  return text.replace(UNSEEN, (mark) => {
    const code = mark.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === null || child === undefined || child === false) return [];
  return [child instanceof Node ? child : new Text(visible(String(child)))];
}

/**
 * An element. A `data-key` tells it from its siblings from one drawing to the next.
 * @param {string} selector A tag and its classes, such as `td.number`.
 * @param {Props | null} [props] Attributes, and the handlers that `HANDLERS` lists.
 * @param {Children} children
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const name of classes) if (name) element.classList.add(name);
  for (const [name, value] of Object.entries(props ?? {})) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (typeof value === "string" && WORDED.has(name)) element.setAttribute(name, visible(value));
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Gives `parent` these children. Nodes are reused, so focus, selection and scrolling survive.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const old of parent.childNodes) {
    const alike = spare.get(identity(old));
    if (alike) alike.push(old);
    else spare.set(identity(old), [old]);
  }
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());

  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.tagName} ${node.getAttribute("data-key") ?? ""}` : "";
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    const isTypedIn = old === document.activeElement;
    if (old.defaultValue !== fresh.defaultValue && !isTypedIn) old.value = fresh.defaultValue;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  patch(old, [...fresh.childNodes]);
}

/**
 * An element that index.html is known to have.
 * @param {string} selector
 */
export function fixed(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** Asks for the page to be drawn again from the data that it has. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/** Asks for the page's data to be loaded again now. */
export function reload() {
  dispatchEvent(new Event("refresh"));
}
