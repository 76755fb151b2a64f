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

  const handlers = {
    onpointerdown(event) {
      // A drag may end outside the picture.
      event.currentTarget.setPointerCapture(event.pointerId);
      start = point(event);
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
    onkeydown(event) {
      event.stopPropagation();
      const action = keyAction(event);
      // Left to the browser, which then offers its own clipboard.
      if (!action || action.text === "ctrl+v") return;
      event.preventDefault();
      if (event.key === LEAVE_KEY) onLeave();
      else inputs.add(action);
    },
    onpaste(event) {
      const text = event.clipboardData.getData("text");
      if (text) inputs.add({ name: "type", text });
    },
  };

  const props = {
    tabindex: 0,
    role: "application",
    "aria-label": `Remote desktop. ${LEAVE_KEY} leaves it.`,
  };
  return (screen, isOn) => h(".remote", isOn ? { ...props, ...handlers } : {}, screen);
}
