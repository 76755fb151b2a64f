// Where a page shows a text.

// A control that was given a secret may show it cut, reformatted, or as an option's label.
const givenSecret = lasting("secrets", new WeakSet());

function noteControl(element, getsSecret) {
  if (getsSecret) givenSecret.add(element);
  else givenSecret.delete(element);
}

// A short text counts only in a field, and as a whole word.
function patternsOf(texts, inField) {
  return texts.filter(text => inField || text.length >= DISTINCT_CHARS).map(text => {
    const exact = text.length >= DISTINCT_CHARS ? `${[...text].map(escaped).join("")}|` : "";
    return new RegExp(exact + spellingsOf(text).source, "giu");
  });
}

// Each holder of a match, with the start and end of its part. A code may have a box for each digit.
function* partsMatching(holders, read, patterns) {
  const texts = holders.map(read), whole = texts.join("\0");
  for (const pattern of patterns) {
    let at = 0, start = 0;
    for (const {index: from, 0: {length}} of whole.matchAll(pattern)) {
      for (; ; start += texts[at++].length + 1) {
        const end = start + texts[at].length, to = from + length;
        if (end > from) yield [holders[at], Math.max(from - start, 0), Math.min(to, end) - start];
        if (end >= to || at == texts.length - 1) break;
      }
    }
  }
}

function boxesShowing(_, texts) {
  const found = [...nodes(document, NodeFilter.SHOW_TEXT)], rects = [];
  for (const inField of [false, true]) {
    const holders = found.filter(each => each instanceof Text && Boolean(each.parentElement?.isContentEditable) == inField);
    for (const [node, start, end] of partsMatching(holders, each => each.data, patternsOf(texts, inField))) {
      const range = new Range();
      range.setStart(node, start);
      range.setEnd(node, end);
      rects.push(...range.getClientRects());
    }
  }
  const plain = found.filter(each => each instanceof Element && each.type != "password");
  const fields = plain.filter(each => /^(input|textarea)$/.test(each.localName) && each.type != "hidden");
  const holding = [...partsMatching(fields, each => each.value, patternsOf(texts, true))].map(([field]) => field);
  for (const each of [...holding, ...plain.filter(each => givenSecret.has(each))]) rects.push(each.getBoundingClientRect());
  return rects.filter(onScreen).slice(0, 500).map(edges);
}

// The title and the address are drawn in the window's frame.
function frameShowing(_, texts) {
  const address = location.href.replace(/(%[0-9a-f]{2})+/gi, codes => {
    try { return decodeURIComponent(codes) } catch { return codes }
  });
  const said = [document.title, address, address.replaceAll("+", " ")];
  if (!patternsOf(texts, false).some(pattern => said.some(text => text.match(pattern)))) return [];
  return [[screenX, screenY, screenX + outerWidth, Math.ceil(viewportPlace()[1])]];
}

return {noteControl, boxesShowing, frameShowing};
