// The page's words as they are given out. A secret becomes one character, its mark, before anything
// folds, cuts or searches them. `page_tree/secret_marks.py` puts it back for the agent to mask.
const FIRST_MARK = 0xe000, MARKS = /[\ue000-\uf8ff]/;

const memo = (compute, known = new Map()) => key =>
  known.has(key) ? known.get(key) : known.set(key, compute(key)).get(key);
const matches = (element, selector) => Element.prototype.matches.call(element, selector);
const contains = (outer, inner) => Node.prototype.contains.call(outer, inner);
const fold = text => text.replace(/\s+/g, " ").trim();
const readable = text => /[\p{L}\p{N}\ue000-\uf8ff]/u.test(text);
const isPassword = field => field.type == "password" || styleOf(field).webkitTextSecurity != "none";

let secrets = [];
const marked = new Map();

function markSecrets(texts) {
  secrets = texts.map((text, at) => ({text, pattern: spellingsOf(text), mark: String.fromCharCode(FIRST_MARK + at)}))
    .sort((a, b) => b.text.length - a.text.length);
  if (!secrets.length) return;
  const found = [document, ...kept.closedRoots()].flatMap(root => [...nodes(root, NodeFilter.SHOW_TEXT)]);
  markAcross(found.filter(each => each instanceof Text), node => node.data);
  const fields = found.filter(each => each instanceof HTMLTextAreaElement
    || (each instanceof HTMLInputElement && each.type != "hidden" && takesText(each)));
  markAcross(fields, field => field.value);
  for (const field of fields.filter(each => each.value && each.value.length == each.maxLength)) {
    const cut = field.maxLength > 2 && secrets.find(each => each.text.startsWith(field.value));
    if (cut) marked.set(field, cut.mark);
  }
}

// A secret may be spread over several boxes or elements. Each then holds the mark for its part.
function markAcross(holders, read) {
  const before = holders.map(each => spoken(read(each)));
  const after = secrets.reduce((text, {pattern, mark}) => text.replace(pattern, found =>
    holders[0] instanceof Text ? mark + found.replace(/[^\0]/g, "") : found.replace(/[^\0]+/g, mark)),
  before.join("\0")).split("\0");
  holders.forEach((each, at) => after[at] != before[at] && marked.set(each, after[at]));
}

const withMarks = text => secrets.reduce((said, each) =>
  said.replaceAll(each.text, each.mark).replace(each.pattern, each.mark), text);
const said = text => withMarks(spoken(text));
const wordsOf = node => withMarks(marked.get(node) ?? spoken(node instanceof Text ? node.data : node.value));
const attribute = (element, name) => fold(said(element.getAttribute(name)));
