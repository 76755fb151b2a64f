// Describes a page as plain objects, and brings the document in line with them.
//
// A string only ever becomes a text node or an attribute's value, so nothing is parsed as markup.
// Elements are kept from one drawing to the next, and with them focus, selection and scrolling.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const PROPERTIES = new Set(["value", "checked", "selected"]);
const drawn = new WeakMap();

class View {
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/** `h("a.button", {href}, "Open")`. Props may hold a `key`, and `mounted(element)`. */
export function h(selector, ...rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  return new View(selector, props, rest);
}

export function draw(parent, views) {
  const mounted = [];
  patchChildren(parent, views, mounted);
  for (const call of mounted) call();
}

/** @param {string} selector */
export const focusOn = (selector) =>
  /** @type {HTMLElement} */ (document.querySelector(selector))?.focus();

function patchChildren(parent, views, mounted) {
  const wanted = byKey(views);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const node = kept.get(key) ?? create(view, mounted);
    if (view instanceof View) patchElement(node, view, mounted);
    else if (node.data !== String(view)) node.data = view;
    drawn.set(node, { key, props: view.props });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A view is known by its selector, its key, and how many of its like came before it. */
function byKey(views) {
  const found = new Map();
  const seen = new Map();
  for (const view of [views].flat(Infinity)) {
    if (view == null || view === false || view === "") continue;
    const kind = view instanceof View ? `${view.selector} ${view.props.key ?? ""}` : "";
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    found.set(`${seen.get(kind)} ${kind}`, view);
  }
  return found;
}

function create(view, mounted) {
  if (!(view instanceof View)) return document.createTextNode("");
  const [tag, ...classes] = view.selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  if (view.props.mounted) mounted.push(() => view.props.mounted(element));
  return element;
}

function patchElement(element, { props, children }, mounted) {
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) setProp(element, name, props[name]);
  }
  patchChildren(element, children, mounted);
}

function setProp(element, name, value) {
  if (name === "key" || name === "mounted") return;
  if (name.startsWith("on") || PROPERTIES.has(name)) element[name] = value ?? null;
  else if (name.startsWith("--")) element.style.setProperty(name, value);
  else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
