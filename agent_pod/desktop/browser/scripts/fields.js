// Typing into the element in focus. Keys come in runs, and the rest of a run is held back from the
// page as soon as a key does more than appear in the field. Those keys are sent again later.
const PAUSE_MS = 120, SLOW_PAUSE_MS = 320;
// A page that stood still for this long may have shown a dialog, and the keys are then out of date.
// `Field.press` sees to it that no dialog is answered sooner.
const STALL_MS = 500;
const KEY_EVENTS = ["keydown", "keypress", "keyup"];
const PRESSABLE = "button,a[href],input,summary,[role=button]";

const state = lasting("typing", {secrets: new WeakSet(), modals: new WeakMap(), onKey});

const sleep = ms => new Promise(done => setTimeout(done, ms));
const drawn = () => Promise.race([new Promise(requestAnimationFrame), sleep(PAUSE_MS)]);
const hasFocus = element => element.isConnected
  && (element.getRootNode().activeElement ?? document.documentElement) == element
  && document.hasFocus();
const isText = kind => kind == "line" || kind == "lines";
const valueOf = element => element.isContentEditable
  ? element.textContent.replaceAll("\u00a0", " ") : String(element.value ?? "");

function kindOf(element, isKnownField) {
  if (element.matches("select")) return "select";
  if (element.matches("canvas,embed,object,iframe,frame") || element.editContext) return "opaque";
  if (!takesText(element)) return "nothing";
  if (element.type == "date") return "date";
  const {width, height} = element.getBoundingClientRect();
  const isHidden = width < 4 || height < 4 || !element.checkVisibility({opacityProperty: true})
    || (element.matches("textarea") && (element.wrap == "off" && height < 30
      || element.parentElement?.clientHeight === 0));
  if (isHidden && !isKnownField) return "opaque";
  if (/^(time|month|week|datetime-local)$/.test(element.type)) return "opaque";
  return element.matches("input,[aria-multiline=false]") ? "line" : "lines";
}

// In a sheet, Enter moves to the next row. A table that only lays a form out has labels.
function isInGrid(element) {
  if (lineage(element).some(each => each.matches("[role=grid],[role=treegrid]"))) return !element.form;
  const row = element.closest("tr");
  const cellIn = other => other?.cells?.[element.closest("td")?.cellIndex]?.querySelector("input");
  return Boolean(!element.form && row && !/\p{L}/u.test(row.innerText)
    && (cellIn(row.nextElementSibling) || cellIn(row.previousElementSibling)));
}

function modalAround(element) {
  const coversCentre = ({left, top, right, bottom}) => left < innerWidth / 2
    && right > innerWidth / 2 && top < innerHeight / 2 && bottom > innerHeight / 2;
  const modal = lineage(element).find(each => each.matches(DIALOGS)
    || (getComputedStyle(each).position == "fixed" && !each.matches("body,html")
      && coversCentre(each.getBoundingClientRect())));
  if (modal && !state.modals.has(modal)) state.modals.set(modal, String(Math.random()));
  return state.modals.get(modal) ?? "";
}

function selectedIn(element) {
  const selection = element.getRootNode().getSelection?.() ?? getSelection();
  const inText = element.isContentEditable && selection.rangeCount;
  return String(inText ? selection.getRangeAt(0) : selection).replaceAll("\u00a0", " ");
}

// Only some fields say where their caret is.
function snapshot(element) {
  if (!isText(state.kind)) return {value: "", kept: "", start: null};
  const value = valueOf(element), start = element.selectionStart ?? null;
  const kept = start === null ? value.replace(selectedIn(element), "")
    : value.slice(0, start) + value.slice(element.selectionEnd);
  return {value, kept, start};
}

function isEcho(before, text, value) {
  const {kept, start} = before;
  if (start !== null) return value == kept.slice(0, start) + text + kept.slice(start);
  let head = 0, tail = 0;
  while (head < kept.length && kept[head] == value[head]) head++;
  while (tail < kept.length && kept.at(-1 - tail) == value.at(-1 - tail)) tail++;
  return value.length == kept.length + text.length && head + tail >= kept.length
    && value.slice(kept.length - tail, head + text.length).includes(text);
}

// Timers and animation frames are numbered in order, across worlds. So a gap between two of ours
// shows that the page has asked for one.
function nextIds() {
  const ids = {timer: setTimeout(() => {}), frame: requestAnimationFrame(() => {})};
  clearTimeout(ids.timer);
  cancelAnimationFrame(ids.frame);
  return ids;
}

function noteIds(run) {
  const ids = nextIds();
  run.setTimer ||= ids.timer > run.ids.timer + 1;
  run.setFrame ||= ids.frame > run.ids.frame + 1;
  run.ids = ids;
}

// What the last key has done so far.
function effect(run) {
  const now = snapshot(state.element), key = run.keys[run.taken - 1];
  const text = key == "\n" && state.element.isContentEditable ? "" : key;
  const isPlain = !isText(state.kind) || !run.taken || (isEcho(run.before, text, now.value)
    && (now.start === null || now.start == run.before.start + text.length));
  return {now, isPlain};
}

function mayTake(run) {
  if (performance.now() - run.at > STALL_MS) return false;
  if (!run.taken) {
    selectReplaced();
    Object.assign(run, {ids: nextIds(), before: snapshot(state.element)});
    return hasFocus(state.element);
  }
  const {now, isPlain} = effect(run);
  if (run.pace == "wary") noteIds(run);
  const mustPause = run.isPaced || (run.pace == "wary" && (run.setTimer || run.setFrame));
  if (!isPlain || mustPause || !hasFocus(state.element)) return false;
  run.before = now;
  return true;
}

function onKey(event) {
  const {run} = state;
  if (!run || !event.isTrusted || event.key == "Shift") return;
  // A run's keys are dated before it. One that a dialog cut short must let later keys through.
  if (event.timeStamp > run.began + STALL_MS / 2) return;
  if (event.type == "keydown" && (run.held || !mayTake(run))) {
    run.held++;
  } else if (event.type == "keydown") {
    run.taken++;
    run.at = performance.now();
    globalThis.keyTaken?.("");
  }
  if (run.held) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.key == "Enter" && run.hidesEnter) {
    event.stopImmediatePropagation();
  } else if (state.kind == "nothing") {
    state.events.push(event);
  }
}

function start(element) {
  Object.assign(state, {before: snapshot(element), typed: [], consumed: 0, events: []});
}

const selectAll = element => element.isContentEditable
  ? getSelection().selectAllChildren(element) : element.select();

// At the last moment, since a page may move the caret some time after its field gets the focus.
function selectReplaced() {
  const {element, replaced, typed} = state;
  if (replaced === null || typed.length || !hasFocus(element)) return;
  selectAll(element);
  state.before = {kept: "", start: 0};
}

// Rich text holds a line break as an element.
function expectInserted(element, text) {
  selectReplaced();
  state.typed.push(element.isContentEditable ? text.replaceAll("\n", "") : text);
  return hasFocus(element);
}

function begin(element, isSecret, replaces) {
  if (element.nodeType != Node.ELEMENT_NODE) element = document.documentElement;
  for (const type of KEY_EVENTS) addEventListener(type, state.onKey, true);
  if (isSecret || element.type == "password") state.secrets.add(element);
  state.changes?.disconnect();
  const kind = kindOf(element, replaces);
  const replaced = replaces ? valueOf(element) : null;
  Object.assign(state, {element, kind, replaced, run: null, hasChanged: false});
  start(element);
  // On a button, only a key that the page took for itself is sure not to have been a mistake.
  if (kind == "nothing" && !element.matches(PRESSABLE)) {
    state.hasChanged = Boolean(document.querySelector("canvas"));
    state.changes = new MutationObserver((_, observer) => {
      state.hasChanged = true;
      observer.disconnect();
    });
    state.changes.observe(document,
      {subtree: true, childList: true, attributes: true, characterData: true});
  }
  return {kind, in_grid: isInGrid(element), modal: modalAround(element)};
}

// A text area breaks the line by itself. Its page may take Enter for Send, so it is not told.
function expect(element, keys, pace, isEnter) {
  const began = performance.now(), before = snapshot(state.element);
  state.run = {
    keys, pace, before, began, at: began, taken: 0, held: 0, ids: nextIds(),
    isPaced: pace == "patient" || pace == "slow",
    hidesEnter: !isEnter && element.localName == "textarea" && !isInGrid(element),
  };
}

const hasReacted = () => state.hasChanged || !hasFocus(state.element)
  || state.events.some(event => event.defaultPrevented);

// The page's own timers were set first, so however busy it is, they run before ours.
async function outcome(_, isLast) {
  const {run, element, kind} = state, {now, isPlain} = effect(run);
  noteIds(run);
  const isUnchanged = value => isText(kind) && run.taken > 0 && value == run.before.value;
  const mindsTimers = run.pace == "wary" || !isPlain || isLast;
  state.setTimer = run.setTimer || (state.typed.length > 0 && state.setTimer);
  const waited = run.isPaced || (!isPlain && isUnchanged(now.value))
    || (mindsTimers && state.setTimer) || (kind == "nothing" && !hasReacted());
  if (waited) await sleep(run.pace == "slow" ? SLOW_PAUSE_MS : PAUSE_MS);
  if (!isPlain || (mindsTimers && run.setFrame)) await drawn().then(() => sleep(0));
  state.run = null;
  // Keys that went to an open list or a plug-in were not seen here.
  const taken = run.keys.length - run.held, value = snapshot(element).value;
  state.typed.push(...run.keys.slice(0, taken));
  if (isText(kind) && !value && run.before.value && /[,; ]/.test(state.typed.at(-1))) {
    Object.assign(state, {before: snapshot(element), consumed: state.typed.length});
  }
  return {
    set_timer: Boolean(state.setTimer),
    taken, waited, is_plain: isPlain, was_ignored: !isPlain && isUnchanged(value),
    broke_line: isPlain && run.keys[taken - 1] == "\n" && !element.isContentEditable,
    is_unheard: kind == "nothing" && !hasReacted(), has_focus: hasFocus(element),
  };
}

const offeredIn = select => [...select.options]
  .filter(each => !each.matches(":disabled") && getComputedStyle(each).display != "none");

const options = select => offeredIn(select).map(each => each.label.toWellFormed());

// False for an open list, which keeps its own mark and follows only keys.
function choose(select, place) {
  const option = offeredIn(select)[place];
  if (select.matches(":open")) return false;
  if (option.selected && select.selectedOptions.length == 1) return true;
  select.selectedIndex = option.index;
  for (const type of ["input", "change"]) {
    select.dispatchEvent(new Event(type, {bubbles: true, composed: type == "input"}));
  }
  return true;
}

function read() {
  const {element, kind, before, consumed} = state;
  state.changes?.disconnect();
  const value = kind == "nothing" ? "" : valueOf(element);
  const isExact = !consumed && isEcho(before, state.typed.join(""), value);
  return {
    kind, consumed,
    value: (isExact ? value.slice(0, 1000) : value).toWellFormed(),
    kept: (isExact ? "" : value === state.replaced ? value : before.kept).toWellFormed(),
    is_exact: isExact,
    is_full: element.maxLength > 0 && value.length >= element.maxLength,
    is_read_only: Boolean(element.readOnly),
    hides_text: element.type == "password",
    is_secret: state.secrets.has(element),
    has_focus: hasFocus(element),
    has_reacted: hasReacted(),
    was_replaced: !element.isConnected,
  };
}

// A sheet empties its editor as it hides it.
const holds = element => isText(kindOf(element)) ? valueOf(element).toWellFormed() : null;

const isBlank = text => !/[\p{L}\p{N}]/u.test(text);

// Selects what the keys have put in, if what was there before still stands around it.
function selectTyped() {
  const {element, kind, before: {kept, start}} = state, value = valueOf(element);
  if (!isText(kind) || state.consumed || element.readOnly || !hasFocus(element)) return false;
  if (isBlank(kept)) {
    if (element.querySelector("img,table,hr")) return false;
    selectAll(element);
  } else {
    const end = value.length - (kept.length - start);
    if (start === null || end <= start || value.slice(0, start) + value.slice(end) != kept) return false;
    element.setSelectionRange(start, end);
  }
  return true;
}

function beginAgain() {
  const {element, before: {kept}} = state, value = valueOf(element);
  if (!hasFocus(element) || !(isBlank(kept) ? isBlank(value) : value == kept)) return false;
  start(element);
  return true;
}

return {
  begin, expect, expectInserted, outcome, read, holds, selectTyped, beginAgain, options, choose,
};
