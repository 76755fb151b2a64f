// Turns the browser's mouse and keyboard events into the desktop's actions.

const MODIFIERS = new Set(["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock", "NumLock"]);
const NOT_KEYS = new Set(["Dead", "Process", "Unidentified"]);
export const CLICKS = ["left_click", "double_click", "triple_click"];
const PIXELS_A_NOTCH = 100;
const MOST_NOTCHES = 30;
// By a wheel event's `deltaMode`: pixels, lines or pages.
const PIXELS_A_UNIT = [1, 34, 800];

/** A Mac's Command does what Control does on the desktop. */
const held = (event) =>
  [
    (event.ctrlKey || event.metaKey) && "ctrl",
    event.altKey && "alt",
    event.shiftKey && "shift",
  ].filter(Boolean);

const modifiers = (event) => held(event).join("+") || null;

export function keyAction(event) {
  const { key } = event;
  if (MODIFIERS.has(key) || NOT_KEYS.has(key)) return null;
  // AltGr, and Option on a Mac, make characters rather than shortcuts.
  const composed = event.getModifierState("AltGraph") || (event.altKey && /[^ -~]/.test(key));
  const plain = composed || !(event.ctrlKey || event.metaKey || event.altKey);
  if ([...key].length === 1 && plain) return { name: "type", text: key };
  return { name: "key", text: [...held(event), key === " " ? "space" : key].join("+") };
}

/** What a key pastes, if it does: see `paste` in the API's `Action`. */
export function pasteOf(action) {
  const keys = action.name === "key" && action.text.toLowerCase();
  return { "ctrl+v": "clipboard", "shift+insert": "clipboard", "ctrl+shift+v": "text" }[keys];
}

export function clickAction(event, coordinate) {
  const name = ["left_click", "middle_click", "right_click"][event.button];
  return { name, coordinate, text: modifiers(event) };
}

export const dragAction = (event, from, to) => ({
  name: "left_click_drag",
  start_coordinate: from,
  coordinate: to,
  text: modifiers(event),
});

export const wheelPixels = ({ deltaX, deltaY, deltaMode }) =>
  [deltaX, deltaY].map((delta) => delta * PIXELS_A_UNIT[deltaMode]);

/** Gives a function that adds up small movements, and gives an action for each whole notch. */
export function scroller() {
  let owed = [0, 0];
  return (event, coordinate, pixels) => {
    owed = owed.map((each, axis) => each + pixels[axis]);
    const axis = Number(Math.abs(owed[1]) >= Math.abs(owed[0]));
    const notches = Math.round(owed[axis] / PIXELS_A_NOTCH);
    // What was rounded up is owed the other way, and is no movement of its own.
    if (notches * pixels[axis] <= 0) return null;
    owed = owed.map((each, at) => (at === axis ? each - notches * PIXELS_A_NOTCH : 0));
    return {
      name: "scroll",
      coordinate,
      scroll_direction: (axis ? ["up", "down"] : ["left", "right"])[Number(notches > 0)],
      scroll_amount: Math.min(Math.abs(notches), MOST_NOTCHES),
      text: modifiers(event),
    };
  };
}

/** The screenshot's pixel under the pointer, however the image is scaled. */
export function pointIn(box, [width, height], { clientX, clientY }) {
  const within = (share, length) => Math.min(Math.max(Math.floor(share * length), 0), length - 1);
  return [
    within((clientX - box.left) / box.width, width),
    within((clientY - box.top) / box.height, height),
  ];
}
