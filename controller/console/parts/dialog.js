// One question at a time, in the browser's own modal dialog.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { button, PRIMARY } from "./blocks.js";

let open = null;
let asked = 0;

/**
 * Gives the fields of `body` by name, or null if the user backs out. In place of these options, it
 * takes a function that gives them anew at each drawing.
 */
export function ask(options) {
  closeDialog();
  return new Promise((resolve) => {
    open = { key: asked++, now: typeof options === "function" ? options : () => options, resolve };
    redraw();
  });
}

export function closeDialog(answer = null) {
  const closing = open;
  open = null;
  // Closed before it is removed, so that the browser gives the focus back.
  document.querySelector("dialog")?.close();
  closing?.resolve(answer);
  redraw();
}

export function dialog() {
  if (!open) return null;
  const { key, now } = open;
  const { title, body, confirm, tone = PRIMARY } = now();
  const onsubmit = (event) => {
    event.preventDefault();
    closeDialog(Object.fromEntries(new FormData(event.target)));
  };
  const onclose = () => open?.key === key && closeDialog();
  return h(
    "dialog",
    { key, "aria-label": title, mounted: (element) => element.showModal(), onclose },
    h(
      "form.stack",
      { onsubmit },
      h("h2", title),
      body,
      h(
        ".actions",
        button(confirm ? "Back" : "Close", null, () => closeDialog()),
        confirm && h("button.button", tone, confirm),
      ),
    ),
  );
}
