// The page as a tree of what it shows. `page_tree/nodes.py` describes the nodes.
// Beyond this many rows, those out of view are left for a search to pick from.
const FREE_ROWS = 300, PICKED_ROWS = 40, MANY_CHILDREN = 100;
const MAX_LEVELS = 60, MAX_PROBED = 1500;
// The least that a line takes beyond its name.
const LINE_CHARS = 18;
const DAY_CHARS = 4;
const MAX_TEXT_CHARS = 200000;
const HOSTS = /-|^(article|aside|blockquote|body|div|footer|h[1-6]|header|main|nav|p|section|span)$/;
const OPAQUE = setOf("frame canvas embedded img progressbar");

function walk(_, {start, typed, chars, longest, words, wantsIds, wantsAll, wantsDetails, seconds, around}) {
  outside = around ?? outside;
  markSecrets(typed);
  const deadline = performance.now() + 1000 * seconds, modal = start ? null : blockingDialog();
  const page = {token: kept.token, children: [], skipped: 0, has_modal: Boolean(modal),
    is_pdf: document.contentType == "application/pdf"};
  let left = [], freeRows = FREE_ROWS, startsLine = true;

  const rowsOf = memo(() => new Map());
  const cost = node => wantsAll || node.in_view ? Math.min(node.name.length, longest) + (node.id ? LINE_CHARS : 0) : 0;

  function add(into, node, drawn, place) {
    const isBehind = place.isInert || Boolean(modal && !place.inModal && !isOnTop(drawn));
    into.children.push(Object.assign(node, {starts_line: startsLine, in_view: isInView(drawn), is_inert: isBehind}));
    startsLine = false;
    chars -= cost(node);
  }

  function addSpace(into, space = " ") {
    const last = into.children.at(-1);
    if (last?.role == "text" && !startsLine) last.name += space;
    else if (last && !startsLine) into.children.push({role: "text", name: space, children: []});
  }

  function addText(node, into, place) {
    const holder = above(node), spaces = styleOf(holder).whiteSpaceCollapse;
    // A space that the page keeps is given as one that does not break.
    const spaced = text => spaces == "collapse" ? text.replace(/\s+/g, " ") : text.replaceAll(" ", "\xa0");
    if (!node.data.trim()) return addSpace(into, spaced(node.data.slice(0, 100)));
    if (!isSeen(node)) return;
    const last = into.children.at(-1), name = spaced(wordsOf(node).slice(0, MAX_TEXT_CHARS).toWellFormed());
    if (last?.role == "text" && last.name.trim() && !startsLine) {
      chars += cost(last);
      Object.assign(last, {name: last.name + name, in_view: last.in_view || isInView(node)});
      chars -= cost(last);
    } else {
      const id = words && !isPage(holder) ? idOf(holder) : 0;
      const details = id && wantsDetails && !place.inControl ? detailsOf(holder, "text") : null;
      add(into, {role: "text", name, children: [], id, details}, node, place);
    }
  }

  function visit(element, into, outer) {
    const sight = sightOf(element), isBlock = sight && !/^(inline|contents|ruby)/.test(sight.display);
    if (!sight && !matches(element, "input,area")) return addHiddenFile(element, into, outer);
    if (isBlock || element.localName == "br") startsLine = true;
    let role = roleOf(element) || (sight?.scrolls ? "region" : "");
    if (role == "img" && !isTelling(element)) role = "";
    const place = {level: outer.level, inModal: outer.inModal || element == modal, inControl: outer.inControl || isControl(role),
      isInert: outer.isInert || element.hasAttribute("inert")};
    const isLeaf = OPAQUE.has(role) || isNativeField(element), drawn = role && drawnAs(element, role);
    const standsApart = sight?.display.startsWith("inline-");
    let node = into;
    if (standsApart) addSpace(into);
    // A grid draws a row's pinned columns apart from the rest.
    const parts = role == "row" && element.ariaRowIndex && rowsOf(element.closest("table,[role$=grid],[role=table]") ?? element);
    if (parts && parts.has(element.ariaRowIndex)) {
      node = parts.get(element.ariaRowIndex);
    } else if (drawn && (isLeaf || place.level < MAX_LEVELS + (isControl(role) ? 10 : 0))) {
      add(into, node = describe(element, role, wantsIds, ++place.level), drawn, place);
      if (wantsDetails && (isControl(role) || isRecordRow(element))) node.details = detailsOf(element, role);
      if (parts) parts.set(element.ariaRowIndex, node);
    }
    if (sight && !isLeaf) visitChildren(element, node, place);
    if (standsApart) addSpace(into);
    if (isBlock) startsLine = true;
  }

  function visitChildren(element, into, place) {
    const children = inOrder(childrenOf(element)), areMany = children.length > MANY_CHILDREN;
    const {view} = sightOf(element).flow;
    for (const child of children) {
      if (page.is_cut ||= chars < 0 || performance.now() > deadline) return;
      if (child instanceof Text) addText(child, into, place);
      if (!(child instanceof Element)) continue;
      const isRow = !wantsAll && (areMany || matches(child, ROWS));
      if (isRow && freeRows-- <= 0 && isAway(child, view)) left.push([child, into, place]);
      else visit(child, into, place);
    }
  }

  // A file input is often hidden behind a button, and only it takes a file.
  function addHiddenFile(element, into, place) {
    const input = element.childElementCount == 1 && element.firstElementChild;
    if (input?.type == "file" && input.localName == "input") visit(input, into, place);
  }

  const root = start ? elementOf(_, start) : document.documentElement;
  if (root) visit(root, page, {level: outside.level});
  for (let round = 0; words && round < 3 && left.length; round++) {
    const [picked, rest] = mostAlike(left, words);
    [left, page.skipped] = [[], page.skipped + rest];
    for (const each of picked) visit(...each);
  }
  page.skipped += left.length;
  return JSON.stringify(page);
}

// A grid that moves its rows about, as when it sorts them, says where each now stands.
const inOrder = children => !children[0]?.ariaRowIndex ? children
  : [...children].filter(each => each instanceof Element).sort((a, b) => a.ariaRowIndex - b.ariaRowIndex);

// Not an ornament, nor too small to be seen.
const isTelling = image => nameOf(image) && spans(boxOf(image), 2 * SMALLEST_PX) && !image.closest("[aria-hidden=true]");

const pictureOf = area => area.localName != "area" ? null : [...area.getRootNode().querySelectorAll("img[usemap]")]
  .find(each => each.useMap == `#${area.closest("map")?.name}` && isSeen(each));

// One with no box may hold something that is placed elsewhere, such as a dialog.
function isAway(row, view) {
  const box = edges(row.getBoundingClientRect());
  return spans(box, 1) && !meets(box, view);
}

// The node whose place stands for it, if it shows. A styled checkbox or select is an invisible one.
function drawnAs(element, role) {
  if (isSeen(element)) return element;
  if (element.type == "hidden") return null;
  if (element.localName == "area") return pictureOf(element);
  if (sightOf(element) && faceOf(element)) return faceOf(element);
  if (isNativeField(element)) {
    const holder = above(element), label = (role == "file" || TOGGLES.has(role)) && labelsOf(element).find(isSeen);
    if (label || role == "file") return label || [holder, above(holder)].find(each => each && isSeen(each));
    const liesOver = sightOf(element) && styleOf(element).visibility == "visible" && isSeen(holder)
      && meets(boxOf(element), boxOf(holder));
    // Not one that a script has replaced, nor a trap for robots, which no click reaches.
    return liesOver && (TOGGLES.has(role) || (spans(boxOf(element), SMALLEST_PX)
      && (isOnTop(element) || !(takesText(element) || isInView(element))))) && holder;
  }
  // All that it holds may be placed or floated, which leaves it no box of its own.
  const holds = node => node instanceof Text ? node.data.trim() && isSeen(node) && node
    : node instanceof Element && sightOf(node) && (isSeen(node) ? node : firstIn(node));
  const firstIn = each => childrenOf(each).values().map(holds).find(Boolean);
  return sightOf(element) && !OPAQUE.has(role) && firstIn(element);
}

// A heading that sorts, or a calendar's day. Other cells that show the hand stand for their row.
const isButtonCell = cell => cell.hasAttribute("onclick") || (startsHand(cell)
  && (matches(cell, "th,[role=columnheader]") || textsOf(above(cell)).every(text => text.length <= DAY_CHARS)));
const opensRecord = row => hearsClicks(row) || styleOf(row).cursor == "pointer"
  || all(row, ":scope > td").some(cell => startsHand(cell) && !isButtonCell(cell));

function describe(element, role, wantsIds, level) {
  const node = {role, name: nameOf(element), children: []}, sight = sightOf(element);
  const isClicked = role == "row" ? opensRecord(element) : role == "cell" && isButtonCell(element);
  if (role == "cell" && isClicked) node.name ||= textOf(element);
  else if (/cell|listitem/.test(role) && !sight.scrolls) return node;
  Object.assign(node, {value: valueOf(element, role), states: statesOf(element, role),
    is_control: isControl(role) || isClicked});
  if (wantsIds || role == "frame") node.id = idOf(element);
  if (sight?.scrolls && !isNativeField(element)) node.states.push("scrollable");
  if (role == "file" && !isSeen(element)) node.states.push("hidden");
  if (role == "button" && element.localName == "input") node.children.push({role: "text", name: shownOn(element), children: []});
  if (role == "link") node.href = addressOf(element);
  if (element.localName == "select") node.options = optionsOf(element);
  if (role == "frame") {
    const box = boxOf(element), scale = (box[2] - box[0]) / element.offsetWidth || 1;
    const view = shared(box, sight.own.view).map((edge, at) => (edge - box[at % 2]) / scale);
    node.around = {view, ground: sight.ground, level};
  }
  if (node.is_control) {
    node.placeholder = brief(attribute(element, "placeholder"));
    node.hints = ["name", "id", "title", "aria-label", ...FIELDS.has(role) ? ["type", "class"] : []]
      .map(name => brief(attribute(element, name))).join(" ");
    const row = wantsIds && rowOf(element);
    // Words that one element holds around another are one sentence.
    if (row) node.row = (textsIn(row) ?? []).slice(0, 6).map(([text, holder], at, texts) =>
      (!at ? "" : contains(holder, texts[at - 1][1]) || contains(texts[at - 1][1], holder) ? " " : " | ") + text).join("")
      || titleOf(row, element);
  }
  return node;
}

// The dialog on top, if it keeps the rest of the page from being used.
function blockingDialog() {
  const corner = drawnAt(2, 2);
  const hasBackdrop = corner && corner == drawnAt(innerWidth - 20, innerHeight - 20)
    && /fixed|absolute/.test(styleOf(corner).position);
  return [document, corner?.getRootNode() ?? document]
    .flatMap(root => [...root.querySelectorAll(hasBackdrop ? DIALOGS : ":modal")])
    .findLast(each => isSeen(each) && isOnTop(each));
}

// The rows that hold the rarest of the words, and how many are left. It looks at no style.
function mostAlike(rows, words) {
  function gather(node) {
    if (node instanceof Text) return marked.get(node) ?? node.data;
    if (!(node instanceof Element)) return "";
    if (node instanceof HTMLInputElement) return /password|hidden/.test(node.type) ? "" : wordsOf(node);
    let text = node.hasAttributes() ? `${node.ariaLabel ?? ""} ${node.getAttribute("title") ?? ""}` : "";
    for (let each = node.firstChild; each; each = each.nextSibling) text += ` ${gather(each)}`;
    for (const each of shadowOf(node)?.childNodes ?? []) text += ` ${gather(each)}`;
    return text;
  }
  const texts = rows.map(([row]) => withMarks(gather(row)).normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase());
  const scores = rows.map(() => 0);
  for (const pattern of words.flatMap(word => [word, `(?<![\\p{L}\\p{N}])${word}(?![\\p{L}\\p{N}])`])) {
    const test = new RegExp(pattern, "u"), hits = [...texts.keys()].filter(at => test.test(texts[at]));
    for (const at of hits) scores[at] += Math.log(1 + rows.length / hits.length);
  }
  const best = [...rows.keys()].filter(at => scores[at]).sort((a, b) => scores[b] - scores[a]).slice(0, PICKED_ROWS);
  return [best.map(at => rows[at]), rows.length - best.length];
}

// The elements that may have a closed shadow root or a listener, of which only DevTools knows.
function unexplored(root) {
  const found = [];
  let freeRows = FREE_ROWS;
  (function add(holder) {
    const areMany = holder.childElementCount > MANY_CHILDREN;
    for (let each = holder.firstElementChild; each; each = each.nextElementSibling) {
      if ((areMany || matches(each, ROWS)) && freeRows-- <= 0 && isAway(each, [0, 0, innerWidth, innerHeight])) continue;
      if (!each.checkVisibility() && styleOf(each).display != "contents") continue;
      if (!matches(each, `${ANY_CONTROL},td,th,svg *`)) found.push(each);
      if (shadowOf(each)) add(shadowOf(each));
      add(each);
    }
  })(root);
  const urgency = memo(each => /-/.test(each.localName) + 2 * onScreen(each.getBoundingClientRect()));
  if (found.length > MAX_PROBED) found.sort((a, b) => urgency(b) - urgency(a));
  return [...new Set(found.slice(0, MAX_PROBED))];
}

// Gives the places of those that may have a shadow root of the page's which is not yet known.
// DevTools calls the browser's own roots closed too, such as that of a <details>.
function noteListening(elements, heard) {
  for (const [at, kinds] of heard) listening.set(elements[at], kinds);
  return [...elements.keys()].filter(at => HOSTS.test(elements[at].localName) && !shadowOf(elements[at]));
}

function noteClosed(root) {
  kept.closed.set(root.host, root);
  kept.roots.push(new WeakRef(root));
}

return {walk, check, elementOf, unexplored, noteListening, noteClosed, reached,
  survey, isMoving, obstacles, isPointedAt, scrollToShow};
