// Setting a form's control by its reference. Text goes in by `fields.js`.
const FORMATTED = /^(date|time|datetime-local|month|week|range|color)$/;
const RADIOS = "input[type=radio],[role=radio],[role=menuitemradio]";
const CHECKBOXES = "input[type=checkbox],[role=checkbox],[role=switch],[role=menuitemcheckbox]";
// Leaving one of these would close its suggestions, or discard its text.
const SUGGESTING = "[role=combobox],[role=combobox] *,[role=searchbox],[type=search],[list],"
  + "[aria-autocomplete]:not([aria-autocomplete=none]),[aria-haspopup],[aria-expanded],"
  + "[aria-controls],[aria-owns],[autocomplete=off]";
const state = lasting("forms", {forget: () => state.left = null});

const isFocused = element => element.getRootNode().activeElement == element;
// A framework may put a value back, or draw it, a task later.
const afterTasks = () => new Promise(done => setTimeout(done));

function control(element) {
  if (element.matches("label")) return element.control ?? element;
  return element.isContentEditable && !element.matches("input,textarea,select")
    ? lineage(element).find(each => !parent(each)?.isContentEditable) : element;
}

function kindOf(element) {
  if (element.matches("select")) return "select";
  if (element.matches("input[type=file]")) return "file";
  if (element.matches(RADIOS)) return "radio";
  if (element.matches(CHECKBOXES)) return "checkbox";
  if (element.matches("input") && FORMATTED.test(element.type)) return "formatted";
  return takesText(element) ? "text" : "other";
}

function checkedOf(element) {
  if (element.matches("input")) return element.indeterminate ? null : element.checked;
  const said = element.getAttribute("aria-checked"), inner = all(element, "input")[0];
  if (said === null && inner) return checkedOf(inner);
  return said == "mixed" ? null : said == "true";
}

// What such a field makes of the value, tried on one that is not in the page.
function tried(element, value) {
  const probe = document.createElement("input");
  for (const name of ["type", "min", "max", "step", "value"]) {
    if (element.hasAttribute(name)) probe.setAttribute(name, element.getAttribute(name));
  }
  probe.value = value;
  return probe.validity.rangeUnderflow || probe.validity.rangeOverflow ? "" : probe.value;
}

const isOffered = option => [option, option.closest("optgroup") ?? option]
  .every(each => getComputedStyle(each).display != "none");

function describe(element, value) {
  const kind = kindOf(element), text = name => (element.getAttribute(name) ?? "").toWellFormed();
  return {
    kind,
    type: element.matches("input") ? element.type : "",
    is_disabled: element.matches(":disabled") || Boolean(element.closest("[aria-disabled=true]")),
    is_read_only: text("aria-readonly") == "true"
      || (/text|formatted/.test(kind) && Boolean(element.readOnly)),
    is_one_line: element.matches("input,[aria-multiline=false]"),
    takes_several: Boolean(element.multiple),
    takes_folder: Boolean(element.webkitdirectory),
    is_checked: checkedOf(element),
    is_connected: element.isConnected,
    ...kind == "formatted" && {
      value: element.value,
      would_hold: tried(element, value),
      limits: Object.fromEntries(["min", "max", "step"].filter(text).map(name => [name, text(name)])),
    },
    options: kind != "select" ? [] : [...element.options].filter(isOffered).map(option => ({
      index: option.index,
      value: option.value.toWellFormed(),
      label: option.label.toWellFormed(),
      is_disabled: option.matches(":disabled"),
      is_selected: option.selected,
    })),
  };
}

// Null if it has gone, as it may when the page hears that the last field was left.
function enter(element) {
  if (element.matches("select:open")) element.blur();
  element.focus({preventScroll: true});
  return element.isConnected ? isFocused(element) : null;
}

// This is what commits an edit. A key that follows, such as Enter, still goes to the field.
// False if the field has gone, which may have saved the edit or discarded it.
async function leave(element, always) {
  if (isFocused(element) && (always || !(kindOf(element) == "text" && element.matches(SUGGESTING)))) {
    // A key that is meant to scroll would change a list or a slider.
    state.left = takesText(element) ? element : null;
    for (const type of ["focusin", "pointerdown"]) addEventListener(type, state.forget, true);
    element.blur();
  }
  await afterTasks();
  return element.checkVisibility();
}

const lastLeft = focus => (focus == document.body || focus == document)
  && state.left?.checkVisibility() ? state.left : null;

async function change(element, how) {
  if (how()) {
    element.dispatchEvent(new Event("input", {bubbles: true, composed: true}));
    element.dispatchEvent(new Event("change", {bubbles: true}));
  }
  await leave(element);
}

const setValue = (input, value) => change(input, () => {
  const before = input.value;
  input.value = value;
  return input.value != before;
});

const choose = (select, wanted) => change(select, () => {
  if (wanted.some(({index, value}) => select.options[index]?.value != value)) return false;
  const indexes = wanted.map(each => each.index);
  const chosen = () => String([...select.selectedOptions].map(each => each.index)), before = chosen();
  if (!select.multiple) select.selectedIndex = indexes[0];
  else for (const option of select.options) option.selected = indexes.includes(option.index);
  return chosen() != before;
});

const fileNames = input => [...input.files].map(file => file.name);

// Many a page takes the files and empties its input at once.
function watchFiles(input) {
  state.files = null;
  input.addEventListener("input", () => state.files = fileNames(input), {once: true, capture: true});
}

const filesGiven = input => state.files ?? fileNames(input);

return {control, describe, enter, leave, lastLeft, setValue, choose, watchFiles, filesGiven};
