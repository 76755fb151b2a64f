// Comes before each of the other scripts.
const NOT_TYPED = /^(submit|button|image|reset|checkbox|radio|file|range|color)$/;
const DIALOGS = "dialog,[aria-modal=true],.modal,[role=dialog],[role=alertdialog]";

// A form's field hides the form's own member of the same name, such as `parentElement`.
const member = (node, name) => Reflect.get(Object.getPrototypeOf(node), name, node);
const parent = node => node.assignedSlot ?? member(node, "parentElement") ?? node.getRootNode().host;
const lineage = element => element ? [element, ...lineage(parent(element))] : [];
const all = (root, selector) => [...Element.prototype.querySelectorAll.call(root, selector)];
const onScreen = rect => rect.width > 0 && rect.right > 0 && rect.bottom > 0
  && rect.left < innerWidth && rect.top < innerHeight;
const takesText = element => element.isContentEditable || element.matches("textarea")
  || (element.matches("input") && !NOT_TYPED.test(element.type));

function* nodes(root, show) {
  const walker = document.createTreeWalker(root, show | NodeFilter.SHOW_ELEMENT);
  while (walker.nextNode()) {
    yield walker.currentNode;
    if (walker.currentNode.shadowRoot) yield* nodes(walker.currentNode.shadowRoot, show);
  }
}

// The page's corner on the screen, and its zoom. The window's own frame is above the page.
function viewportPlace() {
  const scale = devicePixelRatio, border = (outerWidth - innerWidth * scale) / 2;
  if (document.visibilityState != "visible") return [0, 0, 1];
  if (Math.abs(border) > 16) return null;
  const side = border < scale ? 0 : border;
  return [screenX + side, screenY + outerHeight - side - innerHeight * scale, scale];
}

// For as long as the document. Under a plain name, an element with that id would stand in its place.
const lasting = (name, first) => globalThis[Symbol.for(name)] ??= first;

// Only DevTools sees listeners. A read of the page notes them here.
const listening = lasting("listening", new WeakMap());
const hears = (element, what) => listening.get(element)?.includes(what);
const hearsClicks = element => element.hasAttribute("onclick") || hears(element, "click");
