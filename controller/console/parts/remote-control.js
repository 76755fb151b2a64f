// Passes the mouse and keyboard on to a live screen.

import { h } from "../core/dom.js";
import {
  clickAction,
  dragAction,
  keyAction,
  pasteOf,
  pointIn,
  scroller,
  wheelPixels,
} from "../core/gestures.js";

// Tab and Escape belong to the desktop, so another key has to lead out.
export const LEAVE_KEY = "F8";
const DRAG_FROM_PX = 6;
const SWIPE_FROM_PX = 10;

const areApart = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]) > DRAG_FROM_PX;

/** Gives a function that wraps a screen's view. `onLeave` says where the focus goes afterwards. */
export function remote(inputs, onLeave) {
  let start = null;
  let swipe = null;
  let pasting = null;
  const notchesOf = scroller();

  function point(event, place = event) {
    const screen = event.currentTarget.querySelector("desk-screen");
    return screen.size && pointIn(screen.getBoundingClientRect(), screen.size, place);
  }

  function scroll(event, at, pixels) {
    event.preventDefault();
    const action = at && notchesOf(event, at, pixels);
    if (action) inputs.add(action);
  }

  const pointer = {
    onpointerdown(event) {
      // A drag may end outside the image.
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onmousedown(event) {
      event.preventDefault();
      start = event.button > 2 ? null : point(event);
      if (start) inputs.keepClick();
      event.currentTarget.querySelector("textarea").focus({ preventScroll: true });
    },
    onmousemove(event) {
      const [from, to] = [inputs.heldAt, point(event)];
      // Nothing will join that click now, so it need not wait.
      if (from && to && areApart(from, to)) inputs.flush();
    },
    onmouseup(event) {
      const [from, to] = [start, point(event)];
      start = null;
      if (!from || !to || event.button > 2) return;
      if (event.button > 0) inputs.add(clickAction(event, to));
      else if (areApart(from, to)) inputs.add(dragAction(event, from, to));
      else inputs.click(clickAction(event, to), event.detail > 1);
    },
    oncontextmenu: (event) => event.preventDefault(),
    onwheel: (event) => scroll(event, point(event), wheelPixels(event)),
  };

  // A tap comes as a mouse's click. Two fingers move and zoom this page.
  const touch = {
    touchstart(event) {
      const [finger, another] = event.touches;
      const at = !another && event.currentTarget.role && point(event, finger);
      swipe = at && { finger, at, last: at };
    },
    touchmove(event) {
      const [finger] = event.touches;
      const to = swipe && point(event, finger);
      if (!to) return;
      const { clientX, clientY } = swipe.finger;
      const moved = Math.hypot(finger.clientX - clientX, finger.clientY - clientY);
      if (swipe.last === swipe.at && moved < SWIPE_FROM_PX) return;
      scroll(event, swipe.at, [swipe.last[0] - to[0], swipe.last[1] - to[1]]);
      swipe.last = to;
    },
  };

  function paste(text) {
    if (text || pasting === "clipboard")
      inputs.add({ name: "type", text, paste: pasting || "text" });
    pasting = null;
  }

  // These have no `on` property on a laptop with a touch screen.
  const listenToTouch = (element) => {
    for (const [name, handler] of Object.entries(touch)) element.addEventListener(name, handler);
  };

  // Accents from dead keys, input methods and pasting reach only a text field, so one has the focus.
  function sendText({ target, isComposing }) {
    if (isComposing || !target.value) return;
    inputs.add({ name: "type", text: target.value });
    target.value = "";
  }

  const keyboard = {
    "aria-label": `The desktop's keyboard. ${LEAVE_KEY} leaves it.`,
    inputmode: "none",
    autocomplete: "off",
    spellcheck: "false",
    oninput: sendText,
    onkeydown(event) {
      const action = !event.isComposing && keyAction(event);
      // Only the browser's own paste, which follows, can read the person's clipboard.
      pasting = action && pasteOf(action);
      if (!action || pasting) return;
      event.preventDefault();
      if (event.key === LEAVE_KEY) onLeave();
      else inputs.add(action);
    },
    onpaste(event) {
      event.preventDefault();
      paste(event.clipboardData.getData("text/plain"));
    },
    // Some browsers paste nothing from an empty clipboard.
    onkeyup: () => pasting && paste(""),
  };
  const listen = (element) => {
    // This event has no `on` property.
    element.addEventListener("compositionend", sendText);
    // Keys meant for a field of this page must not go to the desktop.
    if (!document.activeElement?.matches("input, textarea")) element.focus({ preventScroll: true });
  };

  return (screen, isOn) =>
    h(
      ".remote",
      {
        mounted: listenToTouch,
        ...(isOn && { role: "application", "aria-label": "Remote desktop", ...pointer }),
      },
      screen,
      isOn && h("textarea", { ...keyboard, mounted: listen }),
    );
}
