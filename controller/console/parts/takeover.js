// Who has a desktop, and the ways to get it.

import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { hold, isHeldHere } from "../core/held-desktops.js";
import { go } from "../core/url-state.js";
import { button, DANGER } from "./blocks.js";
import { ask } from "./dialog.js";
import { attempt } from "./toasts.js";

export const whoHolds = (path, holder) =>
  isHeldHere(path, holder) ? "You have the desktop" : `${holder.name} has the desktop`;

export function takeOverButton(app, path, holder, props) {
  async function take() {
    if (holder && !(await isSure(holder))) return;
    await hold(path, holder);
    go(`#${path}/desktop`);
  }
  const label = holder ? `Take it from ${holder.name}` : "Take over";
  return button(label, "pointer", () => attempt(app, take), props);
}

const isSure = ({ name, since }) =>
  ask({
    title: `Take the desktop from ${name}?`,
    body: h(
      "p",
      since && `They have had it since ${clock(since)}. `,
      "Their mouse and keyboard stop at once, even in the middle of a form. It is recorded.",
    ),
    confirm: "Take the desktop",
    tone: DANGER,
  });
