// Turns the browser's mouse and keyboard events into the desktop's actions.

const MODIFIERS = new Set(["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock", "NumLock"]);
const NOT_KEYS = new Set(["Dead", "Process", "Unidentified"]);
const CLICKS = ["left_click", "double_click", "triple_click"];
const PIXELS_A_NOTCH = 100;

/** A Mac's Command does what Control does on the desktop. */
const held = (event) =>
  [
    (event.ctrlKey || event.metaKey) && "ctrl",
    event.altKey && "alt",
    event.shiftKey && "shift",
  ].filter(Boolean);

export function keyAction(event) {
  const { key } = event;
  if (MODIFIERS.has(key) || NOT_KEYS.has(key)) return null;
  // AltGr, and Option on a Mac, make characters rather than shortcuts.
  const composed = event.getModifierState("AltGraph") || (event.altKey && /[^ -~]/.test(key));
  const plain = composed || !(event.ctrlKey || event.metaKey || event.altKey);
  if ([...key].length === 1 && plain) return { name: "type", text: key };
  return { name: "key", text: [...held(event), key === " " ? "space" : key].join("+") };
}

export function clickAction(event, coordinate) {
  const left = CLICKS[Math.min(Math.max(event.detail, 1), CLICKS.length) - 1];
  const name = { 1: "middle_click", 2: "right_click" }[event.button] ?? left;
  return { name, coordinate, text: held(event).join("+") || null };
}

export function scrollAction({ deltaX, deltaY }, coordinate) {
  const isAcross = Math.abs(deltaX) > Math.abs(deltaY);
  const delta = isAcross ? deltaX : deltaY;
  const notches = Math.min(Math.round(Math.abs(delta) / PIXELS_A_NOTCH), 30);
  if (!notches) return null;
  const direction = (isAcross ? ["left", "right"] : ["up", "down"])[Number(delta > 0)];
  return { name: "scroll", coordinate, scroll_direction: direction, scroll_amount: notches };
}

/** The screenshot's pixel under the pointer, however the image is scaled. */
export function pointIn(box, [width, height], { clientX, clientY }) {
  const within = (share, length) => Math.min(Math.max(Math.floor(share * length), 0), length - 1);
  return [
    within((clientX - box.left) / box.width, width),
    within((clientY - box.top) / box.height, height),
  ];
}
