// What a person can see of the page, now or after scrolling. Boxes are [left, top, right, bottom].
const SMALLEST_PX = 4, FAINTEST = 0.1, LEAST_CONTRAST = 16, FAR_PX = 3000;
const EVERYWHERE = [-Infinity, -Infinity, Infinity, Infinity], NOWHERE = [0, 0, 0, 0];

const styleOf = memo(element => getComputedStyle(element));
const boxOf = memo(node => {
  if (!(node instanceof Text)) return edges(node.getBoundingClientRect());
  range.selectNodeContents(node);
  return edges(range.getBoundingClientRect());
});
const range = new Range();
const shared = (a, b) => a.map((edge, at) => Math[at < 2 ? "max" : "min"](edge, b[at]));
const spans = (box, least) => box[2] - box[0] >= least && box[3] - box[1] >= least;
const meets = (a, b) => spans(shared(a, b), 1);

// The tree as it is drawn: through shadow roots and slots.
const shadowOf = element => element.shadowRoot ?? kept.closed.get(element);
function childrenOf(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return assigned.length ? assigned : member(shadowOf(element) ?? element, "childNodes");
}
function above(node) {
  const slots = kept.closed.get(member(node, "parentNode"))?.querySelectorAll("slot") ?? [];
  return [...slots].find(slot => slot.assignedNodes().includes(node)) ?? parent(node);
}

const colourOf = memo(colour => {
  const plain = /^rgba?\((.*)\)$/.exec(colour)?.[1].split(",").map(Number);
  if (plain) return [...plain, 1].slice(0, 4);
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  return [...pen.getImageData(0, 0, 1, 1).data].map((part, at) => at < 3 ? part : part / 255);
});
const over = (top, ground, alpha = top[3]) => ground.map((part, at) => part + (top[at] - part) * alpha);

// What the frame's owner shows of it, and how deep that is in the tree. `ground` is the colour
// behind, or null for a picture.
let outside = {view: EVERYWHERE, ground: [255, 255, 255], level: 0};

// `reach` is what scrolling can show, and `view` what shows now. An absolute or a fixed element
// escapes the boxes between it and its containing block, so each way of placing has its own.
function pageSight() {
  const root = document.scrollingElement ?? document.documentElement;
  const whole = [0, 0, innerWidth, innerHeight], view = shared(whole, outside.view);
  const flow = {view, reach: scrollable(root, whole, document.body ?? root)};
  // Not so for its height, which a dialog locks while it is open.
  const isNarrow = [document.documentElement, document.body].some(each => each && isPage(each)
    && /hidden|clip/.test(styleOf(each).overflowX));
  if (isNarrow) flow.reach = shared(flow.reach, [0, -Infinity, innerWidth, Infinity]);
  const schemes = styleOf(document.documentElement).colorScheme
    .replace("normal", () => document.querySelector("meta[name=color-scheme]")?.content);
  const isDark = schemes.includes("dark") && !schemes.includes("light");
  return {flow, absolute: flow, fixed: {view, reach: whole}, opacity: 1,
    ground: isDark ? [18, 18, 18] : outside.ground};
}

function scrollable(element, box, styled = element) {
  const {direction, flexDirection} = styleOf(styled), {scrollWidth, scrollHeight} = element;
  const left = (direction == "rtl" ? box[2] - scrollWidth : box[0]) - element.scrollLeft;
  const top = (flexDirection == "column-reverse" && styled == element ? box[3] - scrollHeight : box[1])
    - element.scrollTop;
  return [left, top, Math.max(left + scrollWidth, box[2]), Math.max(top + scrollHeight, box[3])];
}

// Null if nothing within it is drawn. `own` limits the element, and `flow` what it holds.
const sightOf = memo(element => {
  const holder = above(element), around = holder ? sightOf(holder) : pageSight();
  const style = around && styleOf(element), display = style?.display;
  if (!display || display == "none") return null;
  if (display == "contents") return folds(holder) ? null : {...around, own: around.flow, display, scrolls: false};
  if (!element.checkVisibility()) return null;
  const {position, filter, overflowX, overflowY} = style, isPlaced = position != "static";
  const from = isPlaced && matches(element, ":modal,:popover-open") ? pageSight() : around;
  const cut = cutOf(element, style, position);
  const within = ({reach, view}) => ({reach: shared(reach, cut), view: shared(view, cut)});
  const [own, absolute, fixed] = [from[position] ?? from.flow, from.absolute, from.fixed]
    .map(each => cut ? within(each) : each);
  let flow = own, scrolls = false;
  if ((overflowX != "visible" || overflowY != "visible") && display != "inline" && !isPage(element)) {
    const box = boxOf(element), extent = scrollable(element, box);
    const axes = [overflowX, overflowY, overflowX, overflowY];
    const limit = box.map((edge, at) => axes[at] == "visible" ? EVERYWHERE[at] : edge);
    // A script that draws its own scroll bar hides the overflow, and hears the wheel.
    const moves = axes.map((each, at) => /auto|scroll/.test(each) || (at % 2 && each == "hidden" && hears(element, "wheel")));
    const reach = shared(own.reach, limit);
    flow = {view: shared(own.view, limit), reach: spans(reach, SMALLEST_PX)
      ? reach.map((edge, at) => moves[at] ? extent[at] : edge) : NOWHERE};
    scrolls = (moves[1] && element.scrollHeight > element.clientHeight + SMALLEST_PX)
      || (moves[0] && element.scrollWidth > element.clientWidth + SMALLEST_PX);
  }
  const holdsAll = style.transform != "none" || filter != "none", paint = colourOf(style.backgroundColor);
  return {
    own, flow, display, scrolls,
    absolute: isPlaced || holdsAll ? flow : absolute,
    fixed: holdsAll ? flow : fixed,
    opacity: from.opacity * style.opacity * (/opacity\(([\d.]+)/.exec(filter)?.[1] ?? 1),
    ground: style.backgroundImage != "none" || /\d\dpx inset/.test(style.boxShadow) ? null
      : paint[3] == 1 ? paint.slice(0, 3) : from.ground && over(paint, from.ground),
  };
});

// It lays out what it holds, and does not draw it.
const folds = element => element
  && (matches(element, "details:not([open])") || styleOf(element).contentVisibility == "hidden");

// The overflow of these two is the viewport's.
const isPage = element => element == document.documentElement
  || (element == document.body && styleOf(document.documentElement).overflow == "visible");

// What `clip` and `clip-path` leave of it. Nothing, if it was put far from all else.
function cutOf(element, {clip, clipPath, transform}, position) {
  if (position != "static" || transform != "none") {
    const [left, top] = boxOf(element);
    const isFar = other => !other || left > boxOf(other)[2] + FAR_PX || top > boxOf(other)[3] + FAR_PX;
    const others = [document.body, above(element), element.previousElementSibling];
    if (others.every(isFar) && (element.offsetParent ?? document.body) == document.body) return NOWHERE;
  }
  const isClipped = clip != "auto" && /absolute|fixed/.test(position);
  if (!isClipped && clipPath == "none") return null;
  const box = boxOf(element), size = [box[2] - box[0], box[3] - box[1]];
  if (isClipped) {
    const [top, right, bottom, left] = clip.slice(5, -1).split(",").map(parseFloat);
    return [left, top, right, bottom].map((edge, at) => isNaN(edge) ? box[at] : box[at % 2] + edge);
  }
  if (/^(circle|ellipse)\(0(px|%)|^polygon\((0(px|%)[ ,)]+)+$/.test(clipPath)) return NOWHERE;
  const inset = /^inset\(([^a-oq-wyz)]+)/.exec(clipPath)?.[1].trim().split(" ");
  if (!inset) return null;
  const [top, right = top, bottom = top, left = right] = inset;
  return [left, top, right, bottom].map((edge, at) =>
    box[at] + (at < 2 ? 1 : -1) * parseFloat(edge) * (edge.endsWith("%") ? size[at % 2] / 100 : 1));
}

const limitsOf = node => node instanceof Text ? sightOf(above(node)).flow : sightOf(node).own;
const isInView = node => meets(boxOf(node), limitsOf(node).view);

const isSeen = memo(node => {
  const isText = node instanceof Text, element = isText ? above(node) : node;
  const sight = element && sightOf(element);
  if (!sight || sight.opacity < FAINTEST || styleOf(element).visibility != "visible") return false;
  const box = boxOf(node), shown = shared(box, limitsOf(node).reach);
  if (!isText) return spans(shown, 2);
  return !folds(element) && spans(shown, 2) && box[3] - box[1] > SMALLEST_PX && isLegible(element, box);
});

function isLegible(element, box) {
  const style = styleOf(element), {ground, opacity} = sightOf(element);
  if (parseFloat(style.fontSize) < SMALLEST_PX || style.webkitTextSecurity != "none") return false;
  const isDrawing = element instanceof SVGElement;
  const ink = colourOf(isDrawing ? style.fill.replace("none", "transparent") : style.webkitTextFillColor);
  const differs = (colour, behind) => colour[3] * opacity >= FAINTEST && (!behind
    || over(colour, behind, colour[3] * opacity).some((part, at) => Math.abs(part - behind[at]) >= LEAST_CONTRAST));
  if (differs(ink, ground)) return true;
  const outlines = [style.textShadow, isDrawing ? style.stroke : parseFloat(style.webkitTextStrokeWidth) && style.webkitTextStrokeColor];
  if (outlines.flatMap(each => /^\w+\(.*?\)/.exec(each) ?? []).some(each => differs(colourOf(each), ground))) return true;
  // Something other than its ancestors' colour may lie behind it, such as a photograph.
  const paints = ({backgroundImage, backgroundColor}) => backgroundImage != "none"
    || (colourOf(backgroundColor)[3] > FAINTEST && differs(ink, colourOf(backgroundColor).slice(0, 3)));
  const isBehind = each => each instanceof Element && isSeen(each) && meets(boxOf(each), box)
    && (matches(each, "img,picture,video,canvas,svg,svg :not(text,tspan)") || paints(styleOf(each))
      || [...childrenOf(each)].slice(0, 5).some(isBehind));
  for (let inner = null, each = element; each; inner = each, each = above(each)) {
    if (styleOf(each).backgroundClip == "text") return true;
    const drawn = ["::before", "::after"].map(part => getComputedStyle(each, part));
    if (differs(ink, null) && (drawn.some(part => part.position == "absolute" && paints(part))
      || (inner && [...childrenOf(each)].slice(0, 30).some(other => other != inner && isBehind(other))))) return true;
    if (colourOf(styleOf(each).backgroundColor)[3] == 1) break;
  }
  return false;
}

function drawnAt(x, y, root = document) {
  const hit = root.elementFromPoint(x, y);
  return hit && hit != root.host && shadowOf(hit) ? drawnAt(x, y, shadowOf(hit)) : hit;
}

// Whether a click at its middle would reach it.
function isOnTop(node) {
  if (!isInView(node)) return false;
  const [left, top, right, bottom] = shared(boxOf(node), limitsOf(node).view);
  let hit = drawnAt((left + right) / 2, (top + bottom) / 2);
  if (node instanceof Text) return hit == above(node);
  while (hit && hit != node) hit = above(hit);
  return Boolean(hit);
}
