// How a status looks: by shape and word as well as by colour.

import { h } from "../core/dom.js";
import { sum, words } from "../core/format.js";
import { listed, tally } from "../core/tally.js";
import { icon } from "./icons.js";

const COLOURS = { done: "succeeded" };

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

/** A batch that has ended is named for the worst of its endings. */
export function batchBadge({ counts, breakdown, hold }) {
  if (hold) return badge("waiting", hold.kind === "manual" ? "Paused" : "Held");
  if (counts.running + counts.waiting) return badge("running");
  if (counts.queued) return badge("queued");
  const kinds = tally(counts, breakdown);
  const worst = ["failed", "turned_down", "cancelled", "rehearsed"].find((kind) => kinds[kind]);
  if (!worst) return kinds.done ? badge("succeeded") : badge("info", "Empty");
  return badge(worst in counts ? worst : "info", listed({ [worst]: kinds[worst] }));
}

export function progress({ counts, breakdown }) {
  const kinds = tally(counts, breakdown);
  const label = listed(kinds) || "No tasks";
  const part = ([kind, number]) =>
    number > 0 &&
    h("i", {
      "data-status": COLOURS[kind] ?? kind,
      "--share": (100 * number) / sum(Object.values(counts)),
    });
  return h(
    ".progress",
    { role: "img", "aria-label": label, title: label },
    Object.entries(kinds).map(part),
  );
}

/** What the colours of `progress` stand for. */
export const legend = ({ counts, breakdown }) =>
  h(
    "ul.legend",
    { "aria-label": "Progress" },
    Object.entries(tally(counts, breakdown)).map(
      ([kind, number]) =>
        number > 0 && h("li", { "data-status": COLOURS[kind] ?? kind }, listed({ [kind]: number })),
    ),
  );

export function meter(label, share, figure) {
  const status = share >= 0.9 ? "waiting" : "running";
  return h(
    ".meter",
    h("span", label),
    h("span.muted", figure),
    h(".gauge", h("i", { "data-status": status, "--share": Math.min(share, 1) })),
  );
}
