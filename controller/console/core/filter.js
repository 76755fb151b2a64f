// The filter on a batch's tasks, as the commands on many tasks need it.

import { words } from "./format.js";
import { address, asked } from "./url-state.js";

const nameOf = (label) => label.split("=")[0];

/** A task has one value for a name, so a later label takes the place of an earlier one. */
export const distinct = (labels) => [
  ...new Map(labels.filter(Boolean).map((label) => [nameOf(label), label])).values(),
];

export const shownFilter = () => ({
  status: asked("status"),
  reason: asked("reason"),
  outcome: asked("outcome"),
  labels: distinct(address().query.getAll("label")),
});

/** The query of a filter and of any other names. An empty value is left out. */
export const queryOf = ({ labels = [], ...others }) =>
  new URLSearchParams(
    [...Object.entries(others), ...labels.map((label) => ["label", label])].filter(
      ([, value]) => value,
    ),
  );

/** This page's link with some of its filter changed, at the first page of rows. */
export const filtered = (changes) =>
  `#${address().path}?${queryOf({ ...shownFilter(), ...changes })}`.replace(/\?$/, "");

export const inWords = ({ status, reason, outcome, labels }) =>
  [reason ? words(reason) : !outcome && status && words(status), outcome, ...labels]
    .filter(Boolean)
    .join(", ");

export function labelsOf({ labels }) {
  const pairs = labels.map((label) => label.split(/=(.*)/s, 2));
  if (pairs.some((pair) => pair.length < 2)) throw new Error("Write a label as name=value.");
  return pairs.length ? Object.fromEntries(pairs) : null;
}

/** Of the tasks that the filter shows, those to retry: "failed", "cancelled" or null. */
export function retriable({ status, reason, outcome }, counts) {
  const implied = (reason || outcome) && (reason === "cancelled" ? "cancelled" : "failed");
  const fits = (each) => counts[each] && [status, implied].every((set) => !set || set === each);
  return ["failed", "cancelled"].find(fits) ?? null;
}

export const showsUnfinished = ({ status, reason, outcome }) =>
  !reason && !outcome && ["", "queued", "running", "waiting"].includes(status);
