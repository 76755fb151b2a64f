// What a routine knows a control by. `schema/lesson.py` describes it, as `PageControl`.
const HINT_CHARS = 200, VALUE_CHARS = 20000;
const SUBMITTING = "button:not([type=button],[type=reset]),input[type=submit],input[type=image]";

const hasColumns = memo(table => Boolean(table?.querySelector("thead th,[role=columnheader]")
  || (table?.rows?.[0]?.cells.length > 1 && !table.rows[0].querySelector("td"))));
const isRecordRow = row => roleOf(row) == "row" && hasColumns(row.closest("table,[role$=grid],[role=table]"));
const kinOf = element => `${roleOf(element)} ${(element.getAttribute("name") ?? nameOf(element)).replace(/\d+/g, "")}`;
const kinIn = memo(row => new Set(all(row, ANY_CONTROL).slice(0, ROW_TEXTS).map(kinOf)));
const isListed = (element, row) => isRecordRow(row) || !roleOf(element)
  || neighboursOf(row).slice(0, 3).some(other => kinIn(other).has(kinOf(element)));

function settingOf(element, role) {
  if (matches(element, ":disabled,[readonly],[aria-readonly=true]")) return "";
  if (TOGGLES.has(role)) return /radio/.test(role) ? "radio" : "toggle";
  if (role == "file" || element.localName == "select") return role == "file" ? "file" : "select";
  if (element.localName == "input") return isPassword(element) ? "password" : "text";
  return takesText(element) ? "lines" : "";
}

function heldBy(element, role) {
  if (TOGGLES.has(role)) return String(statesOf(element, role).includes("checked"));
  if (element.localName == "input" && isPassword(element)) return element.value ? "(hidden)" : "";
  if (isNativeField(element)) return valueOf(element, role);
  return element.isContentEditable ? said(element.innerText).trim() : valueOf(element, role) || textOf(element);
}

// How a field wants its value: a date box may go from day first to month first.
const hintOf = field => [field.localName == "input" && field.type, attribute(field, "placeholder"),
  labelText(byIds(field, "aria-describedby"))].filter(Boolean).join(" ").slice(0, HINT_CHARS).toWellFormed();

function detailsOf(element, role) {
  const isField = FIELDS.has(role) || TOGGLES.has(role), row = rowOf(element);
  const form = matches(element, SUBMITTING) && element.form, is_listed = Boolean(row) && isListed(element, row);
  return {
    source: brief(attribute(element, "name")), id: brief(attribute(element, "id")),
    row: row && (is_listed || !isField) ? textsOf(row).map(text => text.slice(0, NAME_CHARS).toWellFormed()) : [],
    is_listed,
    leads_to: role == "link" ? addressOf(element).slice(0, NAME_CHARS)
      : form ? `form ${[...document.forms].indexOf(form)} ${brief(attribute(element, "value"))}` : "",
    ...isField && {kind: settingOf(element, role), hint: hintOf(element),
      value: heldBy(element, role).slice(0, VALUE_CHARS).toWellFormed()},
  };
}

// The control that input to an element is for; else its row of a table, or its text.
function reachedBy(start) {
  const line = lineAbove(start), facing = each => all(each, "input").find(input => faceOf(input) == each);
  for (const each of line) {
    const control = each.localName == "label" ? each.control : isPressed(each) ? each : null;
    if (control) return control;
  }
  return line.slice(0, 4).map(facing).find(Boolean) ?? line.find(isRecordRow)
    ?? (isPage(start) || start == document.body || textsIn(start)?.length != 1 ? null : textsIn(start)[0][1]);
}

// Many a list says which option that is only by a class.
function highlightedBy(field) {
  if (field.localName == "select" || !FIELDS.has(roleOf(field))) return null;
  const own = ["aria-controls", "aria-owns"].flatMap(name => byIds(field, name));
  const lists = own.length ? own : all(document.documentElement, "[role=listbox]");
  const items = lists.flatMap(list => all(list, "[role=option],li")).filter(isSeen);
  const only = found => found.length == 1 ? found[0] : null;
  const item = byIds(field, "aria-activedescendant").find(isSeen)
    ?? only(items.filter(each => /highlighted|(?<!in)active|focus/.test(each.className)))
    ?? only(items.filter(each => own.length && each.ariaSelected == "true"));
  return item && (isPressed(item) ? item : item.querySelector(ANY_CONTROL) ?? reachedBy(item));
}

// As a walk numbers them: what input reaches, the highlighted option, and the form's default button.
function reached(start, typed) {
  markSecrets(typed);
  const target = start instanceof Element ? reachedBy(start) : null;
  const buttons = target?.localName == "input" && target.form ? all(target.form, SUBMITTING) : [];
  return [kept.token, ...[target, target && highlightedBy(target), buttons[0]].map(each => each ? idOf(each) : 0)];
}
