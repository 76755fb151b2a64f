// How a status looks: by shape and word as well as by colour.

import { h } from "../core/dom.js";
import { count, sum, words } from "../core/format.js";
import { icon } from "./icons.js";

export const STATUSES = ["succeeded", "failed", "cancelled", "waiting", "running", "queued"];

export const isLive = ({ status }) => status === "running" || status === "waiting";
export const isFinal = (result) => !isLive(result) && result.status !== "queued";
export const unfinished = ({ counts }) => counts.queued + counts.running + counts.waiting;

export const badge = (status, label = words(status)) =>
  h("span.badge", { "data-status": status }, icon(status), label);

/** A declared outcome is the application's answer and no error. A rehearsal is no success. */
export function resultBadge({ status, reason, outcome, rehearsal }) {
  if (outcome) return badge("info", outcome);
  if (rehearsal && status === "succeeded") return badge("info", "Rehearsed");
  return badge(status, words(reason ?? status));
}

export function batchBadge(batch) {
  const { counts, hold } = batch;
  if (hold) return badge("waiting", hold.kind === "manual" ? "Paused" : "Held");
  if (counts.running + counts.waiting) return badge("running");
  if (counts.queued) return badge("queued");
  if (counts.failed) return badge("failed", `${count(counts.failed)} failed`);
  return badge(counts.cancelled ? "cancelled" : "succeeded");
}

export function progress(counts) {
  const present = STATUSES.filter((status) => counts[status]);
  const label = present.map((status) => `${count(counts[status])} ${status}`).join(", ");
  const total = sum(Object.values(counts));
  const part = (status) =>
    h("i", { "data-status": status, "--share": (100 * counts[status]) / total });
  return h(".progress", { role: "img", "aria-label": label, title: label }, present.map(part));
}

export function meter(label, share, figure) {
  const status = share >= 0.9 ? "waiting" : "running";
  return h(
    ".meter",
    h("span", label),
    h("span.muted", figure),
    h(".gauge", h("i", { "data-status": status, "--share": Math.min(share, 1) })),
  );
}
