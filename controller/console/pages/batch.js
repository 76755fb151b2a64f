// One batch: how far it is, what it costs, and its tasks.

import { batchPath, get, jobPath, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { retriable, shownFilter, showsUnfinished } from "../core/filter.js";
import { count, counted, dollars, duration, percent, sum } from "../core/format.js";
import {
  button,
  card,
  DANGER,
  heading,
  linkButton,
  loaded,
  notice,
  stat,
} from "../parts/blocks.js";
import { deleteShown, showsDeletable } from "../parts/delete-commands.js";
import { holdNotices, isPaused } from "../parts/holds.js";
import { replayFigures } from "../parts/replay-figures.js";
import { batchBadge, progress, unfinished } from "../parts/status.js";
import { cancelShown, changeLimits, exportResults, retryShown } from "../parts/task-commands.js";
import { loadTasks, taskList } from "../parts/task-list.js";
import { attempt } from "../parts/toasts.js";

// A report reads all of a batch's tasks, so it is asked for less often the more there are.
const REPORT_MS_PER_TASK = 2;

export function batchPage(app, scope, name) {
  const path = batchPath(name);
  const tasks = scope.watch(() => loadTasks(name), 2000);
  const batch = scope.watch(() => get(path), 1500);
  const report = scope.watch(async (known) => {
    const isSame = JSON.stringify(known?.batch.counts) === JSON.stringify(batch.value?.counts);
    if (known && (isSame || Date.now() < known.dueAt)) return known;
    const fresh = await get(`${path}/report`);
    return { ...fresh, dueAt: Date.now() + fresh.batch.total * REPORT_MS_PER_TASK };
  }, 1500);

  const view = () => [
    heading(name, {
      trail: [["Batches", "#/batches"]],
      beside: batch.value && [batchBadge(batch.value), jobTag(batch.value)],
      actions: batch.value && actions(app, batch.value),
    }),
    loaded(batch, (now) => [
      holdNotices(app, now.holds, name),
      trial(app.memory.trial, now, tasks.value?.results ?? []),
      h(".card", totals(now, report.value), h(".overall", progress(now.counts))),
      report.value && replay(path, report.value),
      taskList(now, report.value, tasks),
    ]),
  ];
  return { title: name, section: "batches", view };
}

const jobTag = ({ job }) => job && h("a.tag", { href: `#${jobPath(job)}` }, `Job ${job}`);

function actions(app, batch) {
  const command = (work) => () => attempt(app, () => work(batch));
  const pause = ({ name }) => post(`${batchPath(name)}/pause`);
  const { counts, holds } = batch;
  return [
    app.may("submit") && [
      unfinished(batch) > 0 && [
        !isPaused(holds, "batch") && button("Pause", "pause", command(pause)),
        button("Limits", "limits", command(changeLimits)),
        showsUnfinished(shownFilter()) && button("Cancel", "cross", command(cancelShown), DANGER),
      ],
      retriable(shownFilter(), counts) && button("Retry", "retry", command(retryShown)),
    ],
    button("Export", "download", command(exportResults)),
    app.may("admin") &&
      showsDeletable(shownFilter()) &&
      button("Delete", "bin", command(deleteShown), DANGER),
  ];
}

/** After the first few rows of a sheet were tried, what all of them would cost. */
function trial(tried, batch, results) {
  if (tried?.name !== batch.name || batch.total >= tried.total) return null;
  // A row that was done before cost nothing, and says nothing about the others.
  const costs = results.filter(({ attempts }) => attempts).map(({ cost_usd }) => cost_usd);
  const each = sum(costs) / costs.length;
  const projection =
    unfinished(batch) || !costs.length
      ? "The cost of them all is projected here once these have run."
      : `At ${dollars(each)} a task, they would all cost about ${dollars(each * tried.toRun)}.`;
  const text = `This is a trial of ${count(batch.total)} out of ${counted(tried.total, "task")}. ${projection}`;
  return notice("info", text, linkButton("Go on to the rest", null, "#/new"));
}

function replay(path, { routine, replayed }) {
  const figures = replayFigures(replayed);
  if (!routine && !figures) return null;
  const state = routine?.active
    ? `Version ${routine.active.version} is active.`
    : routine?.why_none;
  return card(
    "Routine",
    routine?.newest && h("a", { href: `#${path}/routine` }, "Steps and versions"),
    state && h("p.body.prose.muted", state),
    figures,
  );
}

function totals(batch, report) {
  const { counts, total, cost_usd, max_cost_usd, unconfirmed_usd } = batch;
  const turnedDown = sum(Object.values(report?.outcomes ?? {}));
  // The report may be older than the counts.
  const ended = counts.succeeded + Math.max(counts.failed - turnedDown, 0);
  const left = unfinished(batch);
  const spread = (label, figures, format) =>
    stat(
      label,
      figures ? format(figures.p50) : "–",
      figures && `median; p90 ${format(figures.p90)}`,
    );
  const costNote = [
    max_cost_usd && `of ${dollars(max_cost_usd)}`,
    unconfirmed_usd > 0 && `up to ${dollars(unconfirmed_usd)} unconfirmed`,
  ];
  return h(
    "dl.stats",
    stat("Finished", count(total - left), `of ${counted(total, "task")}`),
    stat(
      "Succeeded",
      ended ? percent(counts.succeeded / ended) : "–",
      report && [
        `${count(report.verified)} verified by a check`,
        report.duplicates > 0 && `; ${count(report.duplicates)} done before`,
        turnedDown > 0 && `; ${counted(turnedDown, "outcome")} aside`,
      ],
    ),
    stat("Cost", dollars(cost_usd), costNote.filter(Boolean).join(", ") || "no budget"),
    spread("Cost a task", report?.task_cost_usd, dollars),
    spread("Time a task", report?.task_seconds, duration),
    spread("Time a step", report?.step_seconds.total, duration),
  );
}
