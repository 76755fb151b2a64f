// Tells somebody who approved an action, and has moved on, if it was not done after all.

import { get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { button, notice } from "./blocks.js";
import { rescueFocus } from "./deciding.js";
import { questionIn, questionKey } from "./question.js";

export const MAY_BE_VOIDED_S = 30;
// A record is large, so it is read only at these times after the decision.
const LOOK_AFTER_S = [1, 6, 15, MAY_BE_VOIDED_S];

export function followApproval(app, approval) {
  const [key, path] = [questionKey(approval), taskPath(approval.batch, approval.task)];
  const look = async () => {
    const record = await get(`${path}/record`).catch(() => null);
    const why = record && questionIn(record, key)?.decision?.voided;
    if (!why) return;
    for (const timer of timers) clearTimeout(timer);
    app.memory.voided ??= new Map();
    app.memory.voided.set(key, { path, task: approval.task, why });
    redraw();
  };
  const timers = LOOK_AFTER_S.map((seconds) => setTimeout(look, seconds * 1000));
}

export const voidedNotices = ({ memory: { voided } }) =>
  [...(voided ?? [])].map(([key, { path, task, why }]) => {
    const dismiss = () => {
      voided.delete(key);
      redraw();
      requestAnimationFrame(rescueFocus);
    };
    const link = h("a", { href: `#${path}` }, task);
    const text = ["What you approved for ", link, ` was not done. ${why} The model looks again.`];
    return h("div", { key }, notice("warning", text, button("Dismiss", null, dismiss)));
  });
