// Where a click would reach an element, and what is in its way. Points are in the frame's pixels.
const ENOUGH_PX = 100, MOST_PARTS = 12;
// Shares of a box's width and height, the middle first.
const SPOTS = [.5, .3, .7, .1, .9].flatMap((x, _, shares) => shares.map(y => [x, y]))
  .sort((a, b) => Math.hypot(a[0] - .5, a[1] - .5) - Math.hypot(b[0] - .5, b[1] - .5));

const differ = (one, other) => String(edges(one)) != String(edges(other));
const lineAbove = element => element ? [element, ...lineAbove(above(element))] : [];
const isPressed = element => isControl(roleOf(element));
const isDeclared = element => matches(element, ANY_CONTROL) || element.hasAttribute("role");

function hitAt(element, point) {
  const hit = element.getRootNode().elementFromPoint(...point);
  // Text that is drawn in a slot answers with its component.
  const holdsText = slot => slot.assignedNodes({flatten: true})
    .some(node => node instanceof Text && node.parentNode == hit && node.data.trim());
  return all(element, "slot").find(holdsText) ?? hit;
}

// What is drawn for it: its label if it has no look of its own, or a link that is all it holds.
function partsOf(element) {
  if (faceOf(element) ?? pictureOf(element)) return [faceOf(element) ?? pictureOf(element)];
  const drawn = each => each instanceof Element && sightOf(each) && styleOf(each).visibility == "visible";
  const inner = all(element, ANY_CONTROL).filter(isSeen);
  const twin = inner.length == 1 && textOf(inner[0]) == textOf(element) ? inner : [];
  const parts = isSeen(element) ? [...twin, element]
    : [...[...labelsOf(element), ...childrenOf(element)].filter(each => drawn(each) && isSeen(each)), element];
  return parts.filter(drawn).slice(0, MOST_PARTS);
}

// Null if a click there is the element's. Another control within it would take the click itself.
function obstacleAt(element, point) {
  const hit = hitAt(element, point), line = lineAbove(hit);
  const at = line.findIndex(each => each == element || each == faceOf(element) || labelsOf(element).includes(each));
  if (at < 0) {
    const passesOn = !isPressed(element) && styleOf(element).pointerEvents == "none";
    return passesOn && lineAbove(element).includes(hit) ? null : hit ?? document.documentElement;
  }
  // A part that listens may be how a control works, unless that is a script's and listens itself.
  const partsAreApart = !isPressed(element)
    || (roleOf(element) == "button" && !isDeclared(element) && hearsClicks(element));
  return line.slice(0, at).find(each => isPressed(each) && textOf(each) != textOf(line[at])
    && (partsAreApart || isDeclared(each)) && !(FIELDS.has(roleOf(element)) && takesText(each))) ?? null;
}

// By the nearest thing around it that says something.
function obstacleNamed(element, obstacle) {
  const outside = lineAbove(element), own = lineAbove(obstacle).filter(each => !outside.includes(each));
  const named = own.find(isPressed) ?? own.find(each => nameOf(each) || textOf(each));
  if (named) return {role: roleOf(named) || "text", name: nameOf(named) || textOf(named)};
  const hint = own[0] && (attribute(own[0], "id") || attribute(own[0], "class"));
  return own[0] ? {role: `a <${own[0].localName.slice(0, 40)}>`, name: brief(hint)} : {role: ""};
}

// The browser knows what of each shows, through every scroller and frame. It answers once a frame.
const sightings = parts => new Promise(resolve => {
  const observer = new IntersectionObserver(entries => { observer.disconnect(); resolve(entries) });
  parts.forEach(each => observer.observe(each));
});

// The box around a part of an image map.
function areaBox(area, [left, top, ...rest]) {
  const numbers = area.coords.split(/[\s,]+/).map(Number), [x, y, radius] = numbers;
  const [xs, ys] = /^circ/i.test(area.shape) ? [x, y].map(each => [each - radius, each + radius])
    : [0, 1].map(axis => numbers.filter((_, at) => at % 2 == axis));
  return numbers.length < 3 ? [left, top, ...rest]
    : [left + Math.min(...xs), top + Math.min(...ys), left + Math.max(...xs), top + Math.max(...ys)];
}

function spotsIn(element, {target, intersectionRect}) {
  const view = edges(intersectionRect);
  const boxes = [...target.getClientRects()].slice(0, MOST_PARTS).map(edges)
    .map(box => element.localName == "area" ? areaBox(element, box) : box);
  return boxes.map(box => shared(box, view)).filter(box => spans(box, 1)).flatMap(([left, top, right, bottom]) =>
    SPOTS.map(([x, y]) => [left + (right - left) * x, top + (bottom - top) * y]));
}

async function isMoving(element) {
  const [[before], [after]] = [await sightings([element]), await sightings([element])];
  return differ(before.boundingClientRect, after.boundingClientRect);
}

async function survey(element, typed) {
  markSecrets(typed);
  const parts = partsOf(element), line = lineAbove(element);
  const found = {
    is_option: matches(element, "select option, select optgroup"),
    is_disabled: !!line.find(each => matches(each, "button,input,select,textarea"))?.matches(":disabled")
      || line.some(each => each.getAttribute("aria-disabled") == "true"),
  };
  if (!parts.length) return found;
  const seen = await sightings(parts), {boundingClientRect: whole, intersectionRect: shown} = seen[0];
  const spots = seen.flatMap(each => spotsIn(element, each));
  const points = spots.filter(spot => !obstacleAt(element, spot));
  return {
    ...found, points,
    box: edges(shown),
    is_whole: seen[0].intersectionRatio > .98 && points[0] == spots[0],
    shows_enough: ["width", "height"].every(side => shown[side] >= Math.min(whole[side], ENOUGH_PX) / 2),
    obstacle: spots.length && !points.length ? obstacleNamed(element, obstacleAt(element, spots[0])) : null,
  };
}

// For each point, what keeps a click from it.
function obstacles(element, points, typed) {
  markSecrets(typed);
  return points.map(point => obstacleAt(element, point)).map(each => each && obstacleNamed(element, each));
}

// The browser's own word that the pointer is on what lies there. A frame may not be told.
function isPointedAt(element, point) {
  const hit = element.getRootNode().elementFromPoint(...point);
  return !!hit?.matches(":is(:hover),iframe,frame,embed,object");
}

// Whether it has moved.
function scrollToShow(element, block) {
  const part = partsOf(element)[0] ?? element, before = part.getBoundingClientRect();
  part.scrollIntoView({block: before.height > innerHeight && block == "center" ? "start" : block,
    inline: block == "center" ? "nearest" : "center", behavior: "instant"});
  return differ(before, part.getBoundingClientRect());
}
