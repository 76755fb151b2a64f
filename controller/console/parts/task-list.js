// A batch's tasks, with the filters that narrow them.

import { batchPath, get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, dollars, duration, words } from "../core/format.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { linkButton, loaded, nothing, notice, rowLink, table, tabs } from "./blocks.js";
import { pageQuery, pager } from "./pager.js";
import { isFinal, resultBadge } from "./status.js";

const FILTERS = ["status", "reason", "outcome", "label"];
const TABS = ["running", "waiting", "queued", "succeeded", "failed", "cancelled"];

const filtered = (changes) => linkWith({ ...changes, after: null });

const COLUMNS = [
  ["Task", "name", ({ batch, id }) => rowLink(`#${taskPath(batch, id)}`, id)],
  ["Status", "status", resultBadge],
  ["Result", "wide", summary],
  ["Steps", "extra", ({ steps, attempts }) => attempts > 0 && count(steps)],
  ["Time", "extra", ({ duration_s }) => duration_s > 0 && duration(duration_s)],
  ["Cost", "figure", ({ cost_usd, attempts }) => attempts > 0 && dollars(cost_usd)],
];

export function loadTasks(name) {
  const query = pageQuery();
  for (const filter of FILTERS.filter(asked)) query.set(filter, asked(filter));
  return get(`${batchPath(name)}/tasks?${query}`);
}

export function taskList(batch, { failures = {}, outcomes = {} } = {}, tasks) {
  const counts = { outcome: outcomes, reason: failures, status: batch.counts };
  const narrowest = Object.keys(counts).find(asked);
  const total = asked("label")
    ? null
    : narrowest
      ? counts[narrowest][asked(narrowest)]
      : batch.total;
  const rows = ({ results, next }) => [
    results.length
      ? table(COLUMNS, results, ({ id }) => id)
      : nothing(
          "batches",
          "No such tasks",
          "None of this batch's tasks passes these filters.",
          linkButton("Show all", null, `#${batchPath(batch.name)}`),
        ),
    pager(results.length, next, total),
  ];
  const refusal = tasks.error && !tasks.error.isOutage && notice("danger", tasks.error.message);
  return h(
    "section.card",
    { "aria-label": "Tasks" },
    filters(batch, failures, outcomes),
    refusal || loaded(tasks, rows),
  );
}

/** Narrows the failed tasks by `filter`, which is reason or outcome. */
function endings(filter, counts, inWords) {
  const values = [...new Set([...Object.keys(counts), asked(filter)])].filter(Boolean);
  const onchange = ({ target }) =>
    go(filtered({ reason: null, outcome: null, [filter]: target.value, status: "failed" }));
  const option = (value) =>
    h(
      "option",
      { key: value, value, selected: value === asked(filter) },
      value ? `${inWords(value)} (${count(counts[value] ?? 0)})` : `Any ${filter}`,
    );
  return (
    values.length > 0 &&
    h("select", { key: filter, "aria-label": words(filter), onchange }, ["", ...values].map(option))
  );
}

function filters({ name, counts, total }, failures, outcomes) {
  const tab = (status, label, number) => [
    [label, h("span.muted", count(number))],
    filtered({ status, reason: null, outcome: null }),
    asked("status") === status,
  ];
  const present = TABS.filter((status) => counts[status] || status === asked("status"));
  const onEnter = (act) => (event) => event.key === "Enter" && act(event.target.value.trim());
  return h(
    ".filters",
    tabs("Status", [
      tab("", "All", total),
      ...present.map((each) => tab(each, words(each), counts[each])),
    ]),
    endings("reason", failures, words),
    endings("outcome", outcomes, String),
    h("input", {
      "aria-label": "Label",
      placeholder: "label=value",
      value: asked("label"),
      onchange: ({ target }) => go(filtered({ label: target.value.trim() })),
    }),
    h("input", {
      "aria-label": "Open a task by its id",
      placeholder: "Open by id",
      onkeydown: onEnter((id) => id && go(`#${taskPath(name, id)}`)),
    }),
  );
}

export function summary(result) {
  const { status, acted, verified, message, answer, output, row, labels } = result;
  const gave = answer ?? (output !== null && JSON.stringify(output));
  const parts = status === "succeeded" ? [message, gave] : [message ?? gave];
  const said = isFinal(result) && parts.filter(Boolean).join(" · ");
  const label = ([name, value]) =>
    h("a.tag", { href: filtered({ label: `${name}=${value}` }), tabindex: -1 }, `${name}=${value}`);
  return h(
    ".outcome",
    result.duplicate_of && h("span.tag", { title: result.duplicate_of }, "duplicate"),
    verified && h("span.tag", { "data-status": "succeeded" }, "verified"),
    status === "succeeded" &&
      message &&
      !result.duplicate_of &&
      h("span.tag", { "data-status": "waiting" }, "note"),
    acted &&
      status !== "succeeded" &&
      isFinal(result) &&
      h("span.tag", { "data-status": "waiting" }, "acted"),
    h(said ? "span" : "span.muted", (said || Object.values(row).join(" · ")).slice(0, 300)),
    Object.entries(labels).slice(0, 2).map(label),
  );
}
