// Where a page shows a text.
// A shorter text would match by chance, so it counts only as a whole word in a field.
const DISTINCT_CHARS = 6;
const edges = rect => [rect.left, rect.top, rect.right, rect.bottom];
// They may show it cut, reformatted, or as an option's label.
const givenSecret = lasting("secrets", new WeakSet());

function noteControl(element, getsSecret) {
  if (getsSecret) givenSecret.add(element);
  else givenSecret.delete(element);
}

function shows(text, wanted, inField) {
  if (wanted.length >= DISTINCT_CHARS) return text.includes(wanted);
  return inField && text.split(/\s+/).includes(wanted);
}

function boxesShowing(_, texts) {
  const rects = [];
  for (const node of nodes(document, NodeFilter.SHOW_TEXT)) {
    if (node instanceof Text) {
      const inField = node.parentElement?.isContentEditable;
      for (const wanted of texts.filter(each => shows(node.data, each, inField))) {
        for (let at = -1; (at = node.data.indexOf(wanted, at + 1)) >= 0;) {
          const range = new Range();
          range.setStart(node, at);
          range.setEnd(node, at + wanted.length);
          rects.push(...range.getClientRects());
        }
      }
    } else if (node.type != "password" && (givenSecret.has(node)
        || (node.matches("input,textarea") && texts.some(each => shows(node.value, each, true))))) {
      rects.push(node.getBoundingClientRect());
    }
  }
  return rects.filter(onScreen).slice(0, 500).map(edges);
}

// The title and the address are drawn in the window's frame.
function frameShowing(_, texts) {
  const address = location.href.replace(/(%[0-9a-f]{2})+/gi, codes => {
    try { return decodeURIComponent(codes) } catch { return codes }
  });
  const said = [document.title, address, address.replaceAll("+", " ")];
  if (!texts.some(each => said.some(text => shows(text, each, false)))) return [];
  return [[screenX, screenY, screenX + outerWidth, Math.ceil(viewportPlace()[1])]];
}

return {noteControl, boxesShowing, frameShowing};
