// Who has a desktop, and the ways to get it.

import { get } from "../core/api.js";
import { focusOn, h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { heldPaths, hold, howLost, isHeldHere, letGo } from "../core/held-desktops.js";
import { redraw } from "../core/redraw.js";
import { address, go } from "../core/url-state.js";
import { button, DANGER, notice } from "./blocks.js";
import { ask } from "./dialog.js";
import { isLive } from "./status.js";
import { attempt, toast } from "./toasts.js";

const LOOK_EVERY_MS = 5000;

// A person may have gone to another page with a desktop in hand.
setInterval(() => {
  const elsewhere = heldPaths().filter((path) => address().path !== `${path}/desktop`);
  if (!document.hidden) elsewhere.forEach(announceIfLost);
}, LOOK_EVERY_MS);

async function announceIfLost(path) {
  try {
    const record = await get(`${path}/record`);
    const how = howLost(path, record);
    if (how) toast(`You no longer have the desktop of ${record.result.id}. ${how}`, true);
    if (how || !isLive(record.result)) letGo(path);
  } catch (error) {
    if (!error.isOutage) letGo(path);
  }
}

/** It stays until it is dismissed, since a takeover lapses while nobody is looking. */
export function lostNotice(path, record) {
  const how = howLost(path, record);
  const dismiss = button("Dismiss", null, () => {
    letGo(path);
    focusOn("h1");
    redraw();
  });
  return how && notice("danger", `You no longer have the desktop. ${how}`, dismiss);
}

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
