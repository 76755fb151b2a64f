// What a click or a key on an element would press.
const NAME_CHARS = 2000;
// Up to this size, a plain element with text may be a button whose script listens for clicks.
const BUTTON_CHARS = 100, BUTTON_HEIGHT = 120;
const roles = names => names.split(" ").map(name => `[role=${name}]`).join();
const BUTTONS = "button,input[type=submit],input[type=button],input[type=image],input[type=reset],"
  + roles("button");
const TOGGLES = "input[type=checkbox],input[type=radio]," + roles("checkbox radio switch");
const CONTROLS = `${BUTTONS},${TOGGLES},a[href],area,input,select,textarea,summary,label,option,`
  + roles("link menuitem menuitemcheckbox menuitemradio option tab treeitem combobox");
const OPAQUE = "canvas,embed,object,video,iframe,frame";

const byIds = (element, attribute) => (element.getAttribute(attribute) ?? "").split(/\s+/)
  .map(id => element.getRootNode().getElementById(id)).filter(Boolean);
const tidy = texts => [...new Set(texts.map(text =>
  (text ?? "").replace(/\s+/g, " ").trim().slice(0, NAME_CHARS).toWellFormed()).filter(Boolean))];
// "×" or an icon font's private character tells a pattern nothing.
const readable = names => names.some(name => /[\p{L}\p{N}]/u.test(name));
const shortText = element => element.textContent.length < 20 * BUTTON_CHARS
  && element.innerText?.length <= BUTTON_CHARS ? element.innerText : "";

// Every name that it has: what a person sees may differ from what a screen reader says.
function namesOf(element) {
  const isField = takesText(element) || element.matches("select");
  const slotted = all(element, "slot").flatMap(slot => slot.assignedNodes({flatten: true}));
  return tidy([
    ...byIds(element, "aria-labelledby").map(each => each.textContent),
    element.getAttribute("aria-label"),
    ...[...element.labels ?? []].map(label => label.innerText),
    // What was typed is no label, and may be a secret.
    isField ? "" : element.innerText ?? element.textContent,
    slotted.map(node => node.textContent).join(" "),
    element.matches("input") && element.matches(BUTTONS)
      ? element.value || element.getAttribute("alt") || (element.type == "submit" ? "Submit" : "")
      : "",
    element.getAttribute("title"),
    element.getAttribute("alt"),
    ...(isField ? [] : all(element, "[alt],[aria-label],[title],svg title").slice(0, 10))
      .map(each => ["alt", "aria-label", "title"].map(name => each.getAttribute(name)).find(Boolean)
        ?? each.textContent),
  ]);
}

// The outermost element of those that show the hand is the one that a script made a button.
function controlAround(element) {
  const line = lineage(element).filter(each => !each.matches("body,html"));
  const declared = line.find(each => each.matches(CONTROLS) || each.isContentEditable);
  const plain = line.findIndex(each => getComputedStyle(each).cursor != "pointer");
  const scripted = line.find(each => each.hasAttribute("onclick"));
  return declared ?? line.slice(0, plain < 0 ? undefined : plain).at(-1) ?? scripted;
}

function isImage(element) {
  if (element.matches("img") || element.closest("svg")) return true;
  if (element.matches("body,html") || element.firstElementChild) return false;
  return getComputedStyle(element).backgroundImage != "none"
    || getComputedStyle(element).maskImage != "none"
    || ["::before", "::after"].some(part => getComputedStyle(element, part).content != "none");
}

// What the dialog around a button says, without the names of its other controls.
function question(element) {
  const dialog = lineage(element).find(each => each.matches(DIALOGS));
  if (!dialog) return [];
  const said = [...nodes(dialog, NodeFilter.SHOW_TEXT)].filter(node => node instanceof Text
    && node.parentElement?.checkVisibility() && !node.parentElement.closest(CONTROLS));
  return [dialog.getAttribute("aria-label"), said.map(node => node.data).join(" ")];
}

function choices(element) {
  if (element.matches("select")) return [...element.options].map(option => option.label);
  if (element.matches("input[type=radio]")) {
    return [...element.getRootNode().querySelectorAll("input[type=radio]")]
      .filter(each => each.name == element.name && each.form == element.form).flatMap(namesOf);
  }
  return [];
}

// What Enter presses from a field. Null if only a script knows.
function pressedByEnter(element) {
  const highlighted = byIds(element, "aria-activedescendant").flatMap(namesOf);
  if (element.form) {
    const submits = "button,input[type=submit],input[type=image]";
    const button = [...element.getRootNode().querySelectorAll(submits)]
      .find(each => each.form == element.form && /^(submit|image)$/.test(each.type));
    if (button) return readable(namesOf(button)) ? [...highlighted, ...namesOf(button)] : null;
    const attribute = name => Element.prototype.getAttribute.call(element.form, name);
    return [...highlighted, ...all(element.form, BUTTONS).flatMap(namesOf),
      attribute("aria-label"), attribute("action")?.split("?")[0]];
  }
  if (element.matches("input[type=search],select," + roles("searchbox combobox"))) return highlighted;
  if (element.matches("input")) return null;
  // In a box for several lines, Enter is a line break or does what the nearest buttons do.
  const around = lineage(element).find(each => all(each, BUTTONS).length);
  return around ? all(around, BUTTONS).slice(0, 50).flatMap(namesOf) : [];
}

function describe(element) {
  if (element.nodeType != Node.ELEMENT_NODE) element = document.documentElement;
  const control = controlAround(element);
  const found = {address: location.protocol == "file:" ? "file:" : self.origin};
  if (element.matches(OPAQUE) && !control?.matches(CONTROLS)) {
    return {...found, unread: `it is a <${element.localName}>, which names no controls`};
  }
  if (control && (takesText(control) || control.matches("select"))) {
    const pressed = pressedByEnter(control);
    return {
      ...found,
      names: namesOf(control),
      takes_text: takesText(control),
      hides_text: control.type == "password",
      choices: tidy(choices(control)),
      list_is_open: control.matches("select:open"),
      by_enter: tidy([...pressed ?? [], ...question(control)]),
      unread_by_enter: pressed ? "" : "only the page's script knows what Enter does in this field",
    };
  }
  // A card or a row may be one control, with smaller ones drawn inside it.
  const own = [...element.childNodes].filter(node => node instanceof Text).map(node => node.data);
  const small = element.getBoundingClientRect().height <= BUTTON_HEIGHT && shortText(element);
  const image = isImage(element);
  let names = control ? namesOf(control) : tidy([
    ...["aria-label", "title", "alt"].map(name => element.getAttribute(name)),
    element.matches("body,html") ? "" : small || own.join(" "),
  ]);
  if (image && !readable(names)) {
    names = tidy(lineage(element).slice(0, 3).flatMap(each =>
      ["aria-label", "title"].map(name => each.getAttribute(name))));
  }
  const toggles = control?.matches(TOGGLES);
  if (toggles && !readable(names)) {
    names = tidy([lineage(control).slice(1, 4).map(each => each.innerText?.trim()).find(Boolean)]);
  }
  const pressed = control?.matches("input") && toggles ? pressedByEnter(control) : [];
  // An icon that listens for itself does something other than the row or card around it.
  const line = lineage(element), inner = control && line.slice(0, line.indexOf(control)).find(hearsClicks);
  const innerNames = inner ? namesOf(inner) : [];
  const nameless = ((control || image || names.length) && !readable(names))
    || (inner && (image || innerNames.length) && !readable(innerNames));
  return {
    ...found,
    names: tidy([...names, ...innerNames, ...byIds(element, "aria-activedescendant").flatMap(namesOf),
      ...toggles || !(control || names.length) ? [] : question(element)]),
    choices: control ? tidy(choices(control)) : [],
    by_enter: tidy([...pressed ?? [], ...question(element)]),
    unread: nameless ? "it has no name" : "",
  };
}

return {describe};
