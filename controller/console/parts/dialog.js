// One question at a time, in the browser's own modal dialog.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { forget, keep, recall } from "../core/typed.js";
import { button, notice, PRIMARY } from "./blocks.js";

let open = null;
let asked = 0;

/**
 * Gives the fields of `body` by name, or null if the user backs out. In place of these options, it
 * takes a function that gives them anew at each drawing.
 *
 * With `perform(fields)`, it gives what that returns. If that fails, the dialog stays and says why,
 * so that nothing has to be typed again. With `keepAs`, its text fields are as they were typed when
 * it is next opened, unless it was answered or the user pressed Back.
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

async function closeAfter(work) {
  const own = Object.assign(open, { isBusy: true, refusal: null });
  redraw();
  try {
    const answer = await work();
    if (open === own) closeDialog(answer);
  } catch (error) {
    Object.assign(own, { isBusy: false, refusal: error.message });
    redraw();
  }
}

export function dialog() {
  if (!open) return null;
  const { key, now, isBusy, refusal } = open;
  const { title, body, confirm, tone = PRIMARY, perform, keepAs } = now();
  const onsubmit = (event) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    const answer = async () => {
      const answered = perform ? await perform(fields) : fields;
      forget(keepAs);
      return answered;
    };
    if (!isBusy) closeAfter(answer);
  };
  const oninput = ({ target: { type, name, value } }) => {
    const isText = ["text", "url", "textarea"].includes(type);
    if (keepAs && name && isText) keep(keepAs, { ...recall(keepAs), [name]: value });
  };
  const mounted = (element) => {
    for (const [name, value] of Object.entries(recall(keepAs) ?? {})) {
      Object.assign(element.querySelector("form").elements.namedItem(name) ?? {}, { value });
    }
    element.showModal();
  };
  const back = () => {
    forget(keepAs);
    closeDialog();
  };
  const onclose = () => open?.key === key && closeDialog();
  return h(
    "dialog",
    { key, "aria-label": title, mounted, onclose },
    h(
      "form.stack",
      { onsubmit, oninput },
      h("h2", title),
      body,
      refusal && notice("danger", refusal),
      h(
        ".actions",
        button(confirm ? "Back" : "Close", null, back),
        confirm &&
          h("button.button", { ...tone, "aria-busy": isBusy, "aria-disabled": isBusy }, confirm),
      ),
    ),
  );
}
