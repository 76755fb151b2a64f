// Comes before each of the other scripts.
const NOT_TYPED = /^(submit|button|image|reset|checkbox|radio|file|range|color)$/;
const DIALOGS = "dialog,[aria-modal=true],.modal,[role=dialog],[role=alertdialog]";

// A form's field hides the form's own member of the same name, such as `parentElement`.
const member = (node, name) => Reflect.get(Object.getPrototypeOf(node), name, node);
const parent = node => node.assignedSlot ?? member(node, "parentElement") ?? node.getRootNode().host;
const lineage = element => element ? [element, ...lineage(parent(element))] : [];
const all = (root, selector) => [...Element.prototype.querySelectorAll.call(root, selector)];
const edges = rect => [rect.left, rect.top, rect.right, rect.bottom];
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

// Ours are counted, so that activity.js can tell them from the page's.
const asked = lasting("asked", {timers: 0, callbacks: 0});
const setTimeout = (work, ms) => (asked.timers++, window.setTimeout(work, ms));
const requestAnimationFrame = work => (asked.callbacks++, window.requestAnimationFrame(work));

// Only DevTools sees listeners. A read of the page notes them here.
const listening = lasting("listening", new WeakMap());
const hears = (element, what) => listening.get(element)?.includes(what);
const hearsClicks = element => element.hasAttribute("onclick") || hears(element, "click");

// Controls, what is not drawn, and the private characters of icon fonts.
const UNSPOKEN = /[\0-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\u2060-\u2069\ufeff\p{Co}\u{e0000}-\u{e007f}]/gu;
// A shorter secret would match by chance, so another spelling of it counts only as a whole word.
const DISTINCT_CHARS = 6;
const spoken = text => (text ?? "").replace(UNSPOKEN, "").toWellFormed();
const escaped = letter => `\\u{${letter.codePointAt(0).toString(16)}}`;

// A page may change its case, and add or drop the signs that group a date or a card's number.
function spellingsOf(secret) {
  const letters = [...spoken(secret).replace(/\s/g, "")], edge = "[\\p{L}\\p{N}]", sign = /[-./()]/;
  if (letters.filter(each => !sign.test(each)).length < DISTINCT_CHARS) {
    return new RegExp(`(?<!${edge})${letters.map(escaped).join("[\\s\\0-]*") || "(?!)"}(?!${edge})`, "giu");
  }
  const [first, last] = [letters[0], letters.at(-1)].map(each => sign.test(each) ? `${escaped(each)}?` : "");
  return new RegExp(first + letters.filter(each => !sign.test(each)).map(escaped).join("[-./()\\s\\0]*") + last, "giu");
}
