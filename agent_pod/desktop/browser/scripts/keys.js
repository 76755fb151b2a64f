// Whether a page has the keyboard, and whether it took a key for itself.
const FOCUS_MS = 2000;
const state = lasting("keys", {note: event => state.last = event});

const untilFocused = () => document.hasFocus() || new Promise(done => {
  const began = performance.now();
  const look = () => document.hasFocus() || performance.now() - began > FOCUS_MS
    ? done() : setTimeout(look, 5);
  look();
});

function watch() {
  state.last = null;
  addEventListener("keydown", state.note, true);
}

// A key that a page keeps from us is one that it has taken.
function wasIgnored() {
  removeEventListener("keydown", state.note, true);
  return Boolean(state.last && !/^(Control|Alt|Shift)$/.test(state.last.key)
    && !state.last.defaultPrevented);
}

return {untilFocused, watch, wasIgnored};
