// What became of one row of a job, in whatever batch it came.

import { get, jobPath, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { dollars, revealed, words } from "../core/format.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { card, facts, loaded, nothing } from "./blocks.js";
import { FINDINGS } from "./settling.js";
import { badge, resultBadge } from "./status.js";
import { summary } from "./task-list.js";

const when = (time) => new Date(time).toLocaleString();

export const keyLink = (job, key) => `#${jobPath(job)}?${new URLSearchParams({ key })}`;

export const loadKey = async (job) =>
  asked("key") && get(`${jobPath(job)}/keys?${new URLSearchParams({ key: asked("key") })}`);

export function keySearch(job, watch) {
  if (!job.key) {
    return nothing(
      "info",
      "This job has no key",
      "Give it one, and its rows can be looked up here.",
    );
  }
  const input = h("input", {
    type: "search",
    "aria-label": "Key",
    placeholder: job.key,
    value: asked("key"),
    onchange: ({ target }) => go(linkWith({ key: target.value.trim(), tab: "rows" })),
  });
  const help = h(
    "p.body.muted",
    "Type a row's key and press Enter, to see all that was done with it.",
  );
  // The watch still holds the key before this one.
  const shown = (found) =>
    found.key === asked("key") ? history(found) : h(".loading", "Loading…");
  return card("Find a row", input, asked("key") ? loaded(watch, shown) : help);
}

function history({ key, owners, tasks }) {
  const lines = owners.length
    ? owners.map(ownerLine)
    : [
        tasks.length
          ? ["The key ", h("strong", key), " counts as new: it runs when it next comes in a sheet."]
          : [
              "No row of this job has the key ",
              h("strong", key),
              ". A part of a key is not found, so type all of it.",
            ],
      ];
  return [
    h(
      ".body",
      { role: "status" },
      lines.map((line) => h("p.prose", line)),
    ),
    tasks.length > 0 &&
      h(
        "ol.history",
        { "aria-label": "Its tasks, newest first" },
        tasks.map((task, at) => entry(task, tasks[at + 1]?.row)),
      ),
  ];
}

/** `earlier` holds the cells of the task before it. */
function entry(task, earlier) {
  const { batch, id, row, history: attempts } = task;
  const path = taskPath(batch, id);
  const corrected = attempts.findLast((attempt) => attempt.row)?.row;
  const attemptLine = (attempt) =>
    h(
      "li",
      h(
        ".actions",
        h("a", { href: `#${path}?at=${attempt.number}.end` }, `Attempt ${attempt.number}`),
        attemptBadge(attempt),
        attempt.acted && h("span.tag", "acted"),
        h(
          "span.muted",
          when(attempt.started_at),
          attempt.version && ` · version ${attempt.version}`,
        ),
      ),
      attempt.message && attempt.message !== task.message && h("p.prose.muted", attempt.message),
      attempt.row && cells(attempt.row, row, "now"),
    );
  const happenings = [
    ...attempts.map((each) => ({ at: each.started_at, line: attemptLine(each) })),
    ...task.settlements.map((each) => ({ at: each.at, line: settlementLine(each) })),
  ].sort((one, other) => Date.parse(other.at) - Date.parse(one.at));
  return h(
    "li.stack",
    { key: path },
    h(
      ".actions",
      h("a", { href: `#${path}` }, h("strong", `${batch}/${id}`)),
      resultBadge(task),
      h(
        "span.muted",
        `Submitted ${when(task.created_at)}`,
        task.version && ` · version ${task.version}`,
        task.attempts > 0 && ` · ${dollars(task.cost_usd)}`,
      ),
    ),
    (task.message || task.answer || task.duplicate_of) && summary({ ...task, labels: {}, row: {} }),
    cells(row, corrected ?? earlier, "was"),
    happenings.length > 0 &&
      h(
        "ol.attempts",
        happenings.map(({ line }) => line),
      ),
  );
}

const settlementLine = ({ by, finding, at, cells: corrected, was }) =>
  h(
    "li",
    h(".actions", `${by} ${FINDINGS[finding]}`, h("span.muted", when(at))),
    cells(corrected ?? {}, was, "was"),
  );

const attemptBadge = ({ ended_at, reason }) =>
  reason
    ? badge(reason === "cancelled" ? reason : "failed", words(reason))
    : badge(ended_at ? "succeeded" : "running");

/** Marks each cell that `other` has otherwise. With "now", only those are shown. */
function cells(row, other, word) {
  const differs = (name) => other && (other[name] ?? "") !== (row[name] ?? "");
  const text = (cell) => (cell ? revealed(cell) : "(empty)");
  const names = Object.keys({ ...row, ...other }).filter((name) => word === "was" || differs(name));
  const shown = (name) =>
    differs(name)
      ? [h("mark", text(row[name])), h("span.muted", ` ${word} ${text(other[name])}`)]
      : text(row[name]);
  return names.length > 0 && facts(names.map((name) => [name, shown(name)]));
}

function ownerLine({ host, batch, id, status, finished_at, deleted }) {
  const where = host ? ["On ", h("strong", host), ": "] : "With no start page: ";
  const state = `${words(status)}${finished_at ? `, ${when(finished_at)}` : ""}`;
  return deleted
    ? [where, `${state}. Its record was deleted.`]
    : [where, `${state}, as `, h("a", { href: `#${taskPath(batch, id)}` }, `${batch}/${id}`), "."];
}
