// A batch's tasks, with the filters that narrow them.

import { batchPath, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { withoutCommands } from "../core/field-labels.js";
import { distinct, filtered, queryOf, shownFilter } from "../core/filter.js";
import { answerTo, follow } from "../core/following.js";
import { count, dollars, duration, sum, words } from "../core/format.js";
import { kindInWords } from "../core/tally.js";
import { asked, go } from "../core/url-state.js";
import { AS_TYPED, linkButton, loaded, nothing, rowLink, table, tabs } from "./blocks.js";
import { icon } from "./icons.js";
import { pageQuery, pager } from "./pager.js";
import { isFinal, isLive, resultBadge } from "./status.js";

const TABS = ["running", "waiting", "queued", "succeeded", "failed", "cancelled"];
const LIVE_MS = 2000;
// For each task that an answer may have to read, how long to wait before asking again.
const LIST_MS_PER_TASK = 0.1;
const COUNTS_MS_PER_TASK = 0.3;

const withLabel = (label) => filtered({ labels: distinct([...shownFilter().labels, label]) });

const COLUMNS = [
  ["Task", "name", ({ batch, id }) => rowLink(`#${taskPath(batch, id)}`, id)],
  ["Status", "status", resultBadge],
  ["Result", "wide", summary],
  ["Steps", "extra", ({ steps, attempts }) => attempts > 0 && count(steps)],
  ["Time", "extra", ({ duration_s }) => duration_s > 0 && duration(duration_s)],
  ["Cost", "figure", ({ cost_usd, attempts }) => attempts > 0 && dollars(cost_usd)],
];

/** Keeps the list and its counts fresh. Gives the function that draws them, given the batch. */
export function taskList(scope, source, name) {
  const path = batchPath(name);
  const listPath = () => `${path}/tasks?${pageQuery()}&${queryOf(shownFilter())}`;
  const countsPath = () => `${path}/counts?${queryOf({ labels: shownFilter().labels })}`;
  const list = follow(scope, source, (batch, page) => ({
    path: listPath(),
    state: [
      batch.counts,
      batch.cost_usd,
      page?.results.some(isLive) ? Math.floor(Date.now() / LIVE_MS) : 0,
    ],
    restMs: mostRead(batch, shownFilter()) * LIST_MS_PER_TASK,
  }));
  const counted = follow(scope, source, ({ counts, total }) => {
    const hasLabel = shownFilter().labels.length > 0;
    return {
      path: countsPath(),
      state: hasLabel ? counts : counts.failed,
      restMs: (hasLabel ? total : counts.failed) * COUNTS_MS_PER_TASK,
    };
  });

  return (batch) => {
    const filter = shownFilter();
    const numbers = {
      ...answerTo(countsPath(), counted),
      ...(!filter.labels.length && { counts: batch.counts }),
    };
    const rows = ({ results, next }) => [
      results.length
        ? table(COLUMNS, results, ({ id }) => id)
        : nothing(
            "batches",
            "No such tasks",
            "None of this batch's tasks passes these filters.",
            linkButton("Show all", null, `#${path}`),
          ),
      pager(results.length, next, totalShown(numbers, filter)),
    ];
    return h(
      "section.card",
      { "aria-label": "Tasks" },
      filters(batch, numbers, filter),
      loaded({ value: answerTo(listPath(), list), error: list.error }, rows),
    );
  };
}

/** An index finds a page of one status or of one label. Anything more is a search. */
function mostRead({ counts, total }, { status, reason, outcome, labels }) {
  if (labels.length) return labels.length > 1 || status || reason || outcome ? total : 0;
  return reason || outcome ? counts.failed : 0;
}

function totalShown({ counts, failures, outcomes }, { status, reason, outcome }) {
  if (outcome) return outcomes?.[outcome];
  if (reason) return failures?.[reason];
  return counts && (status ? counts[status] : sum(Object.values(counts)));
}

/** Narrows the failed tasks by `filter`, which is reason or outcome. */
function endings(filter, counts, inWords) {
  const values = [...new Set([...Object.keys(counts ?? {}), asked(filter)])].filter(Boolean);
  const onchange = ({ target }) =>
    go(filtered({ reason: null, outcome: null, [filter]: target.value, status: "failed" }));
  const number = (value) => (counts ? ` (${count(counts[value] ?? 0)})` : "");
  const option = (value) =>
    h(
      "option",
      { key: value, value, selected: value === asked(filter) },
      value ? inWords(value) + number(value) : `Any ${filter}`,
    );
  return (
    values.length > 0 &&
    h("select", { key: filter, "aria-label": words(filter), onchange }, ["", ...values].map(option))
  );
}

/** A status takes in what the totals count apart, so its tab says so. */
function tabName(status, { counts, breakdown }) {
  const part = { succeeded: "rehearsed", failed: "turned_down" }[status];
  if (!breakdown[part]) return words(status);
  return words(kindInWords(breakdown[part] === counts[status] ? part : `${status} or ${part}`));
}

function filters(batch, numbers, { labels, ...filter }) {
  const tab = (status) => {
    const number = totalShown(numbers, { status, reason: null, outcome: null });
    return [
      [status ? tabName(status, batch) : "All", h("span.muted", number >= 0 && count(number))],
      filtered({ status, reason: null, outcome: null }),
      filter.status === status,
    ];
  };
  const present = TABS.filter((status) => batch.counts[status] || status === filter.status);
  const onEnter =
    (link) =>
    ({ key, target }) => {
      const text = target.value.trim();
      if (key !== "Enter" || !text || !target.reportValidity()) return;
      target.value = "";
      go(link(text));
    };
  const chip = (label) =>
    h(
      "a.tag.chip",
      {
        key: label,
        href: filtered({ labels: labels.filter((other) => other !== label) }),
        "aria-label": `Stop filtering by ${label}`,
      },
      h("span", label),
      icon("cross"),
    );
  return h(
    ".filters",
    tabs("Status", ["", ...present].map(tab)),
    endings("reason", numbers.failures, words),
    endings("outcome", numbers.outcomes, String),
    h("input", {
      ...AS_TYPED,
      "aria-label": "Label",
      placeholder: "label=value",
      pattern: "[^=]+=.*",
      title: "Write name=value, and press Enter.",
      onkeydown: onEnter(withLabel),
    }),
    h("input", {
      ...AS_TYPED,
      "aria-label": "Open a task by its id",
      placeholder: "Open by id",
      onkeydown: onEnter((id) => `#${taskPath(batch.name, id)}`),
    }),
    labels.length > 0 && h(".chips", labels.map(chip)),
  );
}

export function summary(result) {
  const { status, acted, verified, answer, output, row, labels } = result;
  const message = result.message && withoutCommands(result.message);
  const gave = answer ?? (output !== null && JSON.stringify(output));
  const parts = status === "succeeded" ? [message, gave] : [message ?? gave];
  const said = isFinal(result) && parts.filter(Boolean).join(" · ");
  const label = ([name, value]) =>
    h("a.tag", { href: withLabel(`${name}=${value}`), tabindex: -1 }, `${name}=${value}`);
  return h(
    ".outcome",
    result.duplicate_of && h("span.tag", { title: result.duplicate_of }, "duplicate"),
    verified && !result.rehearsal && h("span.tag", { "data-status": "succeeded" }, "verified"),
    status === "succeeded" &&
      message &&
      !result.duplicate_of &&
      h("span.tag", { "data-status": "waiting" }, "note"),
    acted &&
      status !== "succeeded" &&
      isFinal(result) &&
      h("span.tag", { "data-status": "waiting" }, "acted"),
    h(
      said ? "span" : "span.muted",
      (said || Object.values(row).filter(Boolean).join(" · ")).slice(0, 300),
    ),
    Object.entries(labels).slice(0, 2).map(label),
  );
}
