// What is kept of a document between calls: the elements that were read, and what each then was.
const ROWS = "tr,li,article,[role=row],[role=listitem],[role=article]";
const CHANGING = "input,select,textarea,button,time,output,[contenteditable],[aria-live],"
  + "[role=button],[role=alert],[role=status],[role=timer],[role=combobox],[role=tooltip]";
// An amount or a time, which may change while the row stays the same.
const VOLATILE = /^\D{0,4}[\d ,.]*\d[.,]\d\d\D{0,4}$|\d:\d\d|\bago\b/;
// What is taller or has more texts is a part of the page, and no row.
const CARD_PX = 500, ROW_TEXTS = 60;
const NEIGHBOURS = 25;

// A single-page application goes to another page without loading a document.
const kept = (() => {
  const isAnchor = id => /^(|!|0|top)$/.test(id) || document.getElementById(id) || document.anchors.namedItem(id);
  const pageAt = url => url?.replace(/#(.*)/, (hash, id) => isAnchor(id) ? "" : hash);
  const entry = self.navigation?.currentEntry?.key, key = Symbol.for("tree");
  const last = self[key] ?? {closed: new WeakMap(), roots: []};
  const left = last.entry != entry && navigation.entries().find(each => each.key == last.entry);
  if (last.document != document || (last.entry != entry && pageAt(left?.url) != pageAt(location.href))) {
    const token = crypto.getRandomValues(new Uint32Array(2)).join("-");
    Object.assign(last, {document, token, read: [null], ids: new WeakMap()});
  }
  const closedRoots = () => last.roots.map(each => each.deref()).filter(Boolean);
  return self[key] = Object.assign(last, {entry, closedRoots});
})();

// Each element's own text within a row, as [text, element]. Null if it is too large for a row.
const textsIn = memo(row => {
  const texts = [];
  (function add(element) {
    let own = "";
    const flush = () => { if (readable(own)) texts.push([fold(own), element]); own = "" };
    for (const node of childrenOf(element)) {
      if (texts.length > ROW_TEXTS) return;
      if (node instanceof Text) own += node.data.trim() && isSeen(node) ? wordsOf(node) : " ";
      else if (node instanceof Element && !matches(node, CHANGING) && sightOf(node)) flush(), add(node);
    }
    flush();
  })(row);
  return texts.length > ROW_TEXTS ? null : texts;
});

const shapeOf = element => [element, ...[...childrenOf(element)].slice(0, 8)].map(each => each.localName)
  .filter(Boolean).join() + element.classList[0];
const isRepeated = memo(element => matches(element, ROWS) || [element.previousElementSibling,
  element.nextElementSibling].some(other => other && shapeOf(other) == shapeOf(element)));

const textsOf = row => (textsIn(row) ?? []).map(([text]) => text);
const neighboursOf = memo(row => ["previousElementSibling", "nextElementSibling"].flatMap(side => {
  const found = [];
  for (let each = member(row, side); each && found.length < NEIGHBOURS; each = member(each, side)) found.push(each);
  return found;
}));

// What its fields say. It may change, but is not to turn up in another row.
const entriesIn = memo(row => all(row, ANY_FIELD).slice(0, ROW_TEXTS)
  .filter(each => FIELDS.has(roleOf(each)) && !isPassword(each)).map(each => each.value).join("\n"));

// A row may be named by its first button, as in "Ames" and "Delete".
const buttonsIn = memo(row => all(row, "button,[role=button]").slice(0, ROW_TEXTS).map(each => textOf(each)));
function titleOf(row, element) {
  const own = textOf(element), [title = ""] = buttonsIn(row), others = title ? neighboursOf(row).map(each => buttonsIn(each)) : [];
  return others.some(each => each.includes(own)) && !others.some(each => each[0] == title) ? title : "";
}

// It starts with a label, and only it holds this field's. Its other texts are counts and complaints.
function isPartOfForm(row, field) {
  const name = nameOf(field), [first, holder] = textsIn(row)[0] ?? [];
  const says = each => textsOf(each).some(text => readable(text) && text.startsWith(name.replace(/[ :*]+$/, "")));
  return name && first && (FIELDS.has(roleOf(field)) || TOGGLES.has(roleOf(field)))
    && (name.startsWith(first) || holder.closest("label")) && says(row)
    && neighboursOf(row).length && !neighboursOf(row).some(says);
}

// The table's row, the list's item or the card that says what an element is about.
function rowOf(element) {
  if (roleOf(element) == "row") return element;
  let wordless = null;
  for (let row = above(element), level = 0; row && level < 10; row = above(row), level++) {
    if (!isRepeated(row) || roleOf(row) == "cell") continue;
    if (!textsIn(row) || (!matches(row, ROWS) && boxOf(row)[3] - boxOf(row)[1] > CARD_PX)) break;
    if (isPartOfForm(row, element)) continue;
    if (roleOf(row) == "row" || textsIn(row).some(([, holder]) => !contains(element, holder))) return row;
    if (all(row, ANY_CONTROL).length > 1) wordless ??= row;
  }
  return wordless;
}

// A row's words, all of them unless filling it in may change some. Then the first two, or as many
// as tell it from the rows around it.
const identifying = memo(row => {
  const steady = textsOf(row).filter(text => !VOLATILE.test(text));
  const isFixed = matches(row, ROWS) && !all(row, ANY_FIELD).some(each => FIELDS.has(roleOf(each)));
  let others = neighboursOf(row);
  if (others.length < 2 && steady.length) return steady;
  const texts = [];
  for (const text of [...steady, ...textsOf(row).filter(each => VOLATILE.test(each))]) {
    if (!others.length && texts.length >= Math.min(isFixed ? Infinity : 2, steady.length || 1)) break;
    texts.push(text);
    others = others.filter(other => textsOf(other).includes(text));
  }
  return texts;
});

// These have no name, and are known by their text.
const wordingOf = (element, roles) => nameOf(element) || (roles.test(roleOf(element)) ? textOf(element) : "");

// Filling a field in, or ticking it, changes none of this.
const identityOf = element => JSON.stringify([
  wordingOf(element, /cell|listitem|article/).replace(new RegExp(`\\b${element.value?.length} ?/`), ""),
  element.getAttribute("role"), element.getAttribute("href"),
  matches(element, "input[type=checkbox],input[type=radio]") && element.getAttribute("value")]);

const hasBeside = (row, entries) => neighboursOf(row).some(each => entriesIn(each) == entries);

function isAsRead(element, {identity, row, title, entries}) {
  if (identity != identityOf(element)) return false;
  const now = (row.length || title || entries) && rowOf(element);
  if (title && !(now && buttonsIn(now).includes(title))) return false;
  if (entries && now && entries != entriesIn(now) && hasBeside(now, entries)) return false;
  return row.every(text => now && textsOf(now).includes(text));
}

// The same for as long as the element is what it was.
function idOf(element) {
  const ids = kept.ids.get(element) ?? [], known = ids.findLast(id => isAsRead(element, kept.read[id]));
  if (known) return known;
  const row = rowOf(element);
  kept.ids.set(element, [...ids.slice(-20), kept.read.length]);
  return kept.read.push({element: new WeakRef(element), identity: identityOf(element),
    row: row ? identifying(row) : [], entries: row && !hasBeside(row, entriesIn(row)) && entriesIn(row),
    title: row && titleOf(row, element), secrets: secrets.length}) - 1;
}

const elementOf = (_, id) => kept.read[id]?.element.deref();

// Why an element is no longer what was read, or else its role and name.
function check(_, token, id, typed) {
  if (token != kept.token) return {stale: "navigated"};
  const element = elementOf(_, id);
  if (!element?.isConnected || element.ownerDocument != document) return {stale: "gone"};
  markSecrets(typed.slice(0, kept.read[id].secrets));
  if (isAsRead(element, kept.read[id])) {
    return {role: roleOf(element) || "text", name: wordingOf(element, /cell|listitem|article|row/)};
  }
  return {stale: sightOf(element) && styleOf(element).visibility == "visible" ? "changed" : "hidden"};
}
