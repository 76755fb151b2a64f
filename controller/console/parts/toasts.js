// Says in passing what came of something that the user did.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { icon } from "./icons.js";

/** By text, so that saying the same again only keeps it there. */
const shown = new Map();

export function toast(text, isFailure = false) {
  clearTimeout(shown.get(text)?.timer);
  const timer = setTimeout(() => shown.delete(text) && redraw(), isFailure ? 9000 : 4000);
  shown.set(text, { timer, isFailure });
  redraw();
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
    [...shown].map(([text, { isFailure }]) =>
      h(
        "p",
        { key: text, "data-status": isFailure ? "failed" : "succeeded" },
        icon(isFailure ? "warning" : "check"),
        text,
      ),
    ),
  );
