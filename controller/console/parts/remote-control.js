// Passes the mouse and keyboard on to a live screen.

import { h } from "../core/dom.js";
import { clickAction, keyAction, pointIn, scrollAction } from "../core/gestures.js";

// Tab and Escape belong to the desktop, so another key has to lead out.
export const LEAVE_KEY = "F8";
const DRAG_FROM_PX = 6;

/** Gives a function that wraps a screen's view. `onLeave` says where the focus goes afterwards. */
export function remote(inputs, onLeave) {
  let start = null;
  let wheel = { deltaX: 0, deltaY: 0 };

  function point(event) {
    const screen = event.currentTarget.querySelector("desk-screen");
    return screen.size && pointIn(screen.getBoundingClientRect(), screen.size, event);
  }

  const pointer = {
    onpointerdown(event) {
      // A drag may end outside the image.
      event.currentTarget.setPointerCapture(event.pointerId);
      start = point(event);
    },
    onmousedown(event) {
      event.preventDefault();
      event.currentTarget.querySelector("textarea").focus({ preventScroll: true });
    },
    onmouseup(event) {
      const [from, to] = [start, point(event)];
      start = null;
      if (!from || !to || event.button > 2) return;
      const isDrag =
        event.button === 0 && Math.hypot(to[0] - from[0], to[1] - from[1]) > DRAG_FROM_PX;
      if (isDrag) inputs.add({ name: "left_click_drag", start_coordinate: from, coordinate: to });
      else inputs.click(clickAction(event, to));
    },
    oncontextmenu: (event) => event.preventDefault(),
    onwheel(event) {
      event.preventDefault();
      wheel = { deltaX: wheel.deltaX + event.deltaX, deltaY: wheel.deltaY + event.deltaY };
      const action = point(event) && scrollAction(wheel, point(event));
      if (!action) return;
      wheel = { deltaX: 0, deltaY: 0 };
      inputs.add(action);
    },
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
      if (!action || action.text === "ctrl+v") return;
      event.preventDefault();
      if (event.key === LEAVE_KEY) onLeave();
      else inputs.add(action);
    },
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
      isOn ? { role: "application", "aria-label": "Remote desktop", ...pointer } : {},
      screen,
      isOn && h("textarea", { ...keyboard, mounted: listen }),
    );
}
