// An element's role, name, value and states.
const NAME_CHARS = 400, LABEL_CHARS = 80, BUTTON_CHARS = 200, FACE_PX = 120;
const setOf = words => new Set(words.split(" "));
const byRole = table => new Map(Object.entries(table)
  .flatMap(([role, names]) => names.split(" ").map(name => [name, role])));

const TAGS = byRole({
  button: "button summary", textbox: "textarea", heading: "h1 h2 h3 h4 h5 h6", img: "img svg",
  table: "table", row: "tr", cell: "td th", list: "ul ol menu", listitem: "li", form: "form",
  group: "fieldset", dialog: "dialog", main: "main", navigation: "nav", complementary: "aside",
  article: "article", frame: "iframe frame", canvas: "canvas", embedded: "embed object video audio",
  progressbar: "progress meter",
});
const INPUTS = byRole({
  button: "submit button reset image", checkbox: "checkbox", radio: "radio", slider: "range",
  spinbutton: "number", searchbox: "search", file: "file",
});
const FIELDS = setOf("textbox searchbox combobox listbox spinbutton slider file");
const TOGGLES = setOf("checkbox radio switch menuitemcheckbox menuitemradio");
const PRESSED = setOf("button link tab menuitem option treeitem");
const ARIA_ROLES = new Set([...TAGS.values(), ...FIELDS, ...TOGGLES, ...PRESSED,
  ...setOf("alert status alertdialog region search menu menubar tablist tabpanel toolbar tree radiogroup grid treegrid")]);
const SAME_ROLES = byRole({cell: "gridcell columnheader rowheader", img: "image"});
const ANY_FIELD = "input:not([type=hidden]),select,textarea";
const ANY_CONTROL = `${ANY_FIELD},button,:any-link,summary,${[...TOGGLES, ...PRESSED].map(role => `[role=${role}]`)}`;

const isControl = role => FIELDS.has(role) || TOGGLES.has(role) || PRESSED.has(role);
const isNativeField = element => matches(element, "input,select,textarea");
const labelsOf = element => [...member(element, "labels") ?? []];
const byIds = (element, name) => (element.getAttribute(name)?.split(/\s+/) ?? [])
  .map(id => element.getRootNode().getElementById(id)).filter(Boolean);

const roleOf = memo(element => {
  const tag = element.localName, given = element.getAttribute("role")?.trim().split(" ")[0];
  if (tag == "input" && element.type == "file") return "file";
  if (tag == "iframe" || tag == "frame") return "frame";
  // Some dropdowns call the text of their choice a field.
  if (given == "textbox" && !takesText(element) && above(element)?.role == "combobox") return "";
  if (ARIA_ROLES.has(given) && !/frame|file/.test(given)) return given;
  if (SAME_ROLES.has(given)) return SAME_ROLES.get(given);
  if (tag == "input") return INPUTS.get(element.type) ?? (element.list ? "combobox" : "textbox");
  if (tag == "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (tag != "img" && matches(element, ":any-link")) return "link";
  if (element.isContentEditable && !above(element)?.isContentEditable) return "textbox";
  const role = TAGS.get(tag) ?? "";
  return /^(|img|listitem)$/.test(role) && isScripted(element) ? "button" : role;
});

const startsHand = element => styleOf(element).cursor == "pointer" && styleOf(above(element)).cursor != "pointer";

// A script made it a button: it is the outermost to show the hand, or is small and hears clicks.
function isScripted(element) {
  if (!above(element) || element == document.body || element.control || element.isContentEditable) return false;
  const showsHand = startsHand(element);
  if (!showsHand && !hearsClicks(element)) return false;
  const inner = (shadowOf(element) ?? element).querySelector(ANY_CONTROL);
  if (showsHand) return !inner || textOf(element) != textOf(inner) && !isNativeField(inner);
  // It may listen on behalf of what it holds, such as a calendar's days.
  return !inner && textOf(element).length <= BUTTON_CHARS
    && !all(element, "*").some(each => each.localName == "table" || (startsHand(each) && textOf(each) != textOf(element)));
}

// The box that a dropdown's script draws around an input with no look of its own. It shows the choice.
const faceOf = memo(element => {
  const hasBorder = each => isSeen(each) && parseFloat(styleOf(each).borderBottomWidth);
  if (element.localName != "input" || roleOf(element) != "combobox" || hasBorder(element)) return null;
  for (let each = above(element), level = 0; each && level < 5; each = above(each), level++) {
    if (all(each, `${ANY_FIELD},label`).length > 1 || boxOf(each)[3] - boxOf(each)[1] > FACE_PX) break;
    if (hasBorder(each)) return each;
  }
  return null;
});

// The start of what it shows, without what is in its fields. `shows` says which nodes count.
function textOf(start, shows = isSeen) {
  let text = "";
  (function add(node) {
    if (node instanceof Text) {
      text += !node.data.trim() ? " " : shows(node) ? wordsOf(node) : "";
    } else if (node instanceof Element && sightOf(node) && !isNativeField(node)) {
      const gap = sightOf(node).display == "inline" && node.localName != "br" ? "" : " ";
      text += gap + (node.localName == "img" && shows(node) ? ` ${attribute(node, "alt")} ` : "");
      for (const child of childrenOf(node)) if (text.length < 10 * NAME_CHARS) add(child);
      text += gap;
    }
  })(start);
  return fold(text).slice(0, NAME_CHARS).toWellFormed();
}

// What only a screen reader is told may name a control that shows no name, in a few words.
const brief = text => text.length > LABEL_CHARS ? text.slice(0, LABEL_CHARS).toWellFormed() + "…" : text;
const unseenText = element => brief(sightOf(element)
  ? textOf(element, node => styleOf(above(node)).visibility == "visible") : "");
const labelText = (labels, shows) => fold(labels.map(each => textOf(each, shows)).join(" "))
  || brief(fold(labels.map(each => unseenText(each) || said(each.textContent)).join(" ")));

const nameOf = memo(element => {
  const role = roleOf(element), isField = FIELDS.has(role) || (isNativeField(element) && role != "button");
  const labels = byIds(element, "aria-labelledby").filter(each => !isField || !contains(element, each));
  const given = labelText(labels) || brief(attribute(element, "aria-label"));
  const title = brief(attribute(element, "title"));
  const showsName = !isField && (isControl(role) || role == "heading") && !labels.some(isSeen);
  if (given && !(showsName && contradicts(given, shownOn(element)))) return given;
  if (isField) {
    return ownLabel(element) || (isNativeField(element) ? "" : replacedLabel(element)) || title
      || brief(attribute(element, "placeholder")) || textBeside(faceOf(element) ?? element)
      || (TOGGLES.has(role) && element.closest("tr") ? "" : brief(attribute(element, "name")));
  }
  if (role == "img") return brief(attribute(element, "alt")) || title || drawingTitle(element);
  if (role ? role != "heading" && !isControl(role) : sightOf(element)?.scrolls) {
    const caption = /group|table/.test(role) && element.querySelector(":scope > legend, :scope > caption");
    return caption ? textOf(caption) : role == "frame" ? title || brief(attribute(element, "name")) : "";
  }
  const shown = shownOn(element);
  if (readable(shown) || !isControl(role)) return shown;
  return title || [unseenText(element)].find(readable) || innerName(element) || shown || styledText(element)
    || (TOGGLES.has(role) ? textBeside(element) : iconName(element));
});

// A label that nobody sees may add to the words on a control, or explain a sign or an icon font's word.
const contradicts = (label, shown) => /\p{L}{2}/u.test(shown) && !/^[a-z_]+$/.test(shown)
  && !label.toLowerCase().includes(shown.toLowerCase());

// What follows a field within its label is a unit, a count or a complaint, and gets a line of its own.
function ownLabel(field) {
  const labels = labelsOf(field), around = !TOGGLES.has(roleOf(field)) && labels.filter(each => contains(each, field));
  const precedes = node => isSeen(node) && field.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_PRECEDING;
  return [around?.length == 1 && textOf(around[0], precedes)].find(text => text && readable(text)) || labelText(labels);
}

// A script hides a field, and draws its own just after it.
function replacedLabel(widget) {
  for (let each = widget, level = 0; each && level < 4; each = above(each), level++) {
    const before = each.previousElementSibling;
    if (before && isNativeField(before) && !isSeen(before)) return ownLabel(before);
  }
  return "";
}

const styledText = element => brief(fold(said(["::before", "::after"]
  .map(part => /^"(.*?)"/.exec(getComputedStyle(element, part).content)?.[1]).join(" "))));
const shownOn = element => !matches(element, "input,area") ? textOf(element)
  : attribute(element, "value") || brief(attribute(element, "alt")) || {submit: "Submit", reset: "Reset"}[element.type] || "";
const drawingTitle = element => brief(fold(said(element.querySelector("title")?.textContent)));
const innerName = element => all(element, "[aria-label],[title]").filter(isSeen).slice(0, 1)
  .map(each => brief(attribute(each, "aria-label") || attribute(each, "title")))[0] || drawingTitle(element);

// For an icon with no name, what the page's author called it: `fa-trash`, `#pencil`, `delete.png`.
function iconName(element) {
  for (const each of [element, ...all(element, "*").slice(0, 5)]) {
    const classes = [...attribute(each, "class").matchAll(/\b(?:fa|bi|mdi|glyphicon|icon)-([a-z-]+)/g)];
    const name = classes.map(found => found[1]).find(word => !/^(solid|regular|fw|lg|sm|btn|button)$/.test(word))
      ?? /\b(prev(ious)?|next|close|clear|remove|delete|edit|add|search|resize|expand|collapse)\b/.exec(attribute(each, "class"))?.[1]
      ?? /^(?!data:|blob:)(?:.*[/#])?([a-z][\w-]+)(\.\w+)?(\?.*)?$/i.exec(
        attribute(each, "src") || (each.localName == "use" ? said(each.href.baseVal) : ""))?.[1];
    if (name) return brief(`${name} icon`);
  }
  return "";
}

// For a field with no label: its column's heading, or the words just before it (after, for a toggle).
function textBeside(field) {
  const cell = field.closest("td"), top = cell?.closest("table")?.rows[0];
  const isToggle = TOGGLES.has(roleOf(field));
  const isOtherField = each => matches(each, ANY_FIELD) && drawnAs(each, roleOf(each));
  const beside = (start, side) => {
    for (let node = start[side], steps = 0; node && steps < 6; node = node[side], steps++) {
      if (node instanceof Element && [node, ...all(node, ANY_FIELD)].some(isOtherField)) return null;
      const text = node instanceof Element && matches(node, ANY_CONTROL) ? "" : textOf(node);
      if (readable(text)) return text.length <= LABEL_CHARS ? text : null;
    }
    return "";
  };
  let text = (isToggle && beside(field, "nextSibling")) || "";
  for (let node = field, level = 0; text === "" && node && level < 6; node = above(node), level++) {
    if (node == cell && top?.cells.length == cell.parentNode.cells.length && !top.querySelector("td")) {
      return textOf(top.cells[cell.cellIndex]);
    }
    text = matches(node, "tr,form,body") ? null : beside(node, "previousSibling");
  }
  return text ?? "";
}

function valueOf(element, role) {
  if (element.localName == "select") return [...element.selectedOptions].map(optionLabel).join(", ");
  if (role == "file") return [...element.files].map(file => said(file.name)).join(", ");
  if (isNativeField(element)) {
    if (!FIELDS.has(role) || isPassword(element)) return "";
    const shows = element.value && (!takesText(element) || (isSeen(element) && isLegible(element, boxOf(element))));
    return shows ? wordsOf(element) : faceOf(element) ? textOf(faceOf(element)) : "";
  }
  if (matches(element, "progress[value],meter")) return `${element.value} of ${element.max}`;
  return /slider|spinbutton|progressbar/.test(role)
    ? brief(attribute(element, "aria-valuetext") || attribute(element, "aria-valuenow")) : "";
}

const optionLabel = option => fold(option.hasAttribute("label") ? said(option.label)
  : [...nodes(option, NodeFilter.SHOW_TEXT)].filter(node => node instanceof Text).map(wordsOf).join(""));
const optionsOf = select => [...select.options].filter(each => styleOf(each).display != "none" && !each.hidden)
  .map(each => JSON.stringify(brief(optionLabel(each))) + (matches(each, ":disabled") ? " (disabled)" : ""));

function statesOf(element, role) {
  const aria = name => element.getAttribute(`aria-${name}`), isInput = element.localName == "input";
  const checked = isInput ? (element.indeterminate ? "mixed" : String(element.checked)) : aria("checked");
  const expanded = element.localName == "summary" ? String(element.parentNode.open) : aria("expanded");
  const isSecret = isInput && FIELDS.has(role) && isPassword(element);
  return [
    isSecret ? `password ${element.value ? "filled" : "empty"}`
      : isInput && /date|time|month|week|color/.test(element.type) && `type=${element.type}`,
    TOGGLES.has(role) && ({true: "checked", mixed: "mixed"}[checked] ?? "unchecked"),
    expanded == "true" ? "expanded" : expanded == "false" && "collapsed",
    ...["pressed", "selected"].map(state => aria(state) == "true" && state),
    /^(a|de)scending$/.test(aria("sort")) && aria("sort"),
    aria("current") && aria("current") != "false" && "current",
    (matches(element, ":disabled") || aria("disabled") == "true") && "disabled",
    (matches(element, "input[readonly],textarea[readonly]") || aria("readonly") == "true") && "readonly",
    (matches(element, ":required") || aria("required") == "true") && "required",
    (matches(element, ":user-invalid") || aria("invalid") == "true") && "invalid",
    matches(element, "select[multiple],input[multiple]") && "multiple",
    isControl(role) && matches(element, ":focus") && "focused",
  ].filter(state => typeof state == "string" && state);
}

// Short for one of the page's own site. None if it leads nowhere, or holds a secret.
function addressOf(link) {
  const url = URL.parse(link.getAttribute("href") ?? "#", link.baseURI);
  if (!url || !/^(https?|mailto|tel):/.test(url.protocol) || link.getAttribute("href") == "#") return "";
  const decoded = new URLSearchParams(`_=${url.href.replaceAll("&", "%26")}`).get("_");
  if (MARKS.test(said(decoded)) || MARKS.test(said(link.getAttribute("href")))) return "";
  if (url.origin != location.origin) return url.href;
  return url.pathname + url.search == location.pathname + location.search ? url.hash
    : url.pathname + url.search + url.hash;
}
