// The filter on a batch's tasks, as the commands on many tasks need it.

import { words } from "./format.js";
import { asked } from "./url-state.js";

export const shownFilter = () => ({
  status: asked("status"),
  reason: asked("reason"),
  outcome: asked("outcome"),
  label: asked("label"),
});

export const inWords = ({ status, reason, outcome, label }) =>
  [reason ? words(reason) : !outcome && status && words(status), outcome, label]
    .filter(Boolean)
    .join(", ");

export function labelsOf({ label }) {
  if (!label) return null;
  const [name, value] = label.split(/=(.*)/s);
  if (value === undefined) throw new Error("Write the label as name=value.");
  return { [name]: value };
}

/** Of the tasks that the filter shows, those to retry: "failed", "cancelled" or null. */
export function retriable({ status, reason, outcome }, counts) {
  const implied = (reason || outcome) && (reason === "cancelled" ? "cancelled" : "failed");
  const fits = (each) => counts[each] && [status, implied].every((set) => !set || set === each);
  return ["failed", "cancelled"].find(fits) ?? null;
}

export const showsUnfinished = ({ status, reason, outcome }) =>
  !reason && !outcome && ["", "queued", "running", "waiting"].includes(status);
