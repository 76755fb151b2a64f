// Says in passing what came of something that the user did.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { icon } from "./icons.js";

const shown = new Set();
let made = 0;

export function toast(text, isFailure = false) {
  const entry = { key: made++, text, isFailure };
  shown.add(entry);
  redraw();
  setTimeout(() => shown.delete(entry) && redraw(), isFailure ? 9000 : 4000);
}

/** Runs `work`, says what it returns or why it failed, and shows the new state at once. */
export async function attempt(app, work) {
  try {
    const said = await work();
    if (typeof said === "string") toast(said);
  } catch (error) {
    toast(error.message, true);
  }
  await app.refresh();
}

export const toasts = () =>
  h(
    ".toasts",
    { "aria-live": "polite" },
    [...shown].map(({ key, text, isFailure }) =>
      h(
        "p",
        { key, "data-status": isFailure ? "failed" : "succeeded" },
        icon(isFailure ? "warning" : "check"),
        text,
      ),
    ),
  );
