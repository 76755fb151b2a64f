// What every decision shares: a form that has only just appeared, and focus that outlasts it.

import { redraw } from "../core/redraw.js";

// One form takes another's place under the pointer, so a hasty second click must not answer both.
const UNANSWERABLE_MS = 600;
const answerable = new Set();

export const isAnswerable = (key) => answerable.has(key);

/** The props of a form that only its buttons send. They are off until `isAnswerable(key)`. */
export const decisionForm = (key, label) => ({
  key,
  "aria-label": label,
  onsubmit: (event) => event.preventDefault(),
  mounted() {
    answerable.delete(key);
    redraw();
    setTimeout(() => answerable.add(key) && redraw(), UNANSWERABLE_MS);
  },
});

/** If what had the focus is gone, a heading gets it. On a button, a stray key would press it. */
export function rescueFocus() {
  if (document.activeElement !== document.body) return;
  const heading = document.querySelector(".inbox h2") ?? document.querySelector("h1");
  /** @type {HTMLElement} */ (heading)?.focus({ preventScroll: true });
}
