// One job: its rows, a place for its next sheet, its batches, its versions and its routine.

import { get, getShared, jobPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { draftOf } from "../core/draft.js";
import { clock, count, sum } from "../core/format.js";
import { besides, listed, spending, tally } from "../core/tally.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { batchTable } from "../parts/batch-table.js";
import { card, heading, linkButton, loaded, notice, stat, tabs } from "../parts/blocks.js";
import { clearButton, openComposer } from "../parts/composer.js";
import { difference } from "../parts/difference.js";
import { chooser } from "../parts/draft-form.js";
import { keySearch, loadKey } from "../parts/key-search.js";
import { routineCards, watchRoutine } from "../parts/routine.js";
import { progress } from "../parts/status.js";
import { taskFields } from "../parts/task-fields.js";
import { trialNotice } from "../parts/trial.js";
import { hoursOf } from "./jobs.js";

const TABS = {
  overview: "Overview",
  rows: "Find a row",
  definition: "Definition",
  routine: "Routine",
};
/** A link that names one of these opens its tab. */
const TAB_OF = { key: "rows", version: "definition", against: "definition", routine: "routine" };
// To count the rows reads all of the job's tasks, so it is done less often the more there are.
const COUNT_MS_PER_TASK = 0.5;
const LONGEST_SHARED_MS = 60_000;

const shownTab = () =>
  Object.hasOwn(TABS, asked("tab"))
    ? asked("tab")
    : (TAB_OF[Object.keys(TAB_OF).find(asked)] ?? "overview");

export function jobPage(app, scope, name) {
  const path = jobPath(name);
  /** A scope whose watches ask nothing while another tab is shown. */
  const on = (tab) => ({
    watch: (load, everyMs) =>
      scope.watch(async (known) => (shownTab() === tab ? load(known) : known), everyMs),
  });
  const job = scope.watch(
    async (known) => (known && shownTab() !== "overview" ? known : get(path)),
    4000,
  );
  const rows = on("overview").watch((known) => countRows(path, job.value?.totals, known), 1000);
  const versions = on("definition").watch((known) => loadVersions(path, known), 10_000);
  const key = on("rows").watch(() => loadKey(name), 3000);
  const routine = watchRoutine(on("routine"), path);
  let composer;

  function nextSheet() {
    const draft = draftOf(app, "run", name);
    composer ??= openComposer(app, on("overview"), draft);
    return draft.file
      ? [h(".subheading", h("h2", "Next sheet"), clearButton(draft)), composer()]
      : chooser(draft, "Drop the next sheet here, and see what is new before it starts");
  }

  const bodies = {
    overview: ({ totals, batches }) => [
      batches.map((batch) => trialNotice(batch.name, batch.name)),
      totals.batches > 0 && rowTotals(totals, rows.value),
      app.may("submit") && nextSheet(),
      batches.length > 0 &&
        card(
          "Newest batches",
          totals.batches > batches.length &&
            h("span.muted", `${batches.length} of ${count(totals.batches)}`),
          batchTable(batches),
        ),
      !batches.length && h("p.muted", "No sheet has been run with this job yet."),
    ],
    rows: (now) => keySearch(now, key),
    definition: () => loaded(versions, definition),
    routine: () => routineCards(app, routine),
  };
  const link = ([tab, label]) => [label, `#${path}?tab=${tab}`, tab === shownTab()];
  const view = () => [
    heading(name, {
      trail: [["Jobs", "#/jobs"]],
      actions: job.value && app.may("submit") && linkButton("Edit", null, `#${path}/edit`),
    }),
    job.value && h(".actions", tabs("Parts of the job", Object.entries(TABS).map(link))),
    loaded(job, bodies[shownTab()]),
  ];
  return { title: name, section: "jobs", view };
}

const isCountOf = (rows, totals) =>
  JSON.stringify(rows.totals.counts) === JSON.stringify(totals.counts);

async function countRows(path, totals, known) {
  if (known && (!totals || isCountOf(known, totals) || Date.now() < known.dueAt)) return known;
  const pauseMs = ({ counts }) =>
    Math.min(sum(Object.values(counts)) * COUNT_MS_PER_TASK, LONGEST_SHARED_MS);
  // At first any tab's count will do. If it is behind, it says so, and is asked for again at once.
  const found = await getShared(`${path}/rows`, known ? pauseMs(totals) : LONGEST_SHARED_MS);
  return { ...found, dueAt: known ? Date.now() + pauseMs(totals) : 0 };
}

/** A row that came in two files is two tasks, so the batches' counters would count it twice. */
function rowTotals(totals, rows) {
  const breakdown = { turned_down: rows?.turned_down, rehearsed: 0 };
  const kinds = tally(rows?.counts ?? {}, breakdown);
  const underWay = kinds.running + kinds.waiting;
  const figure = (label, status, number, note) =>
    stat(label, rows ? count(number) : "–", rows && note, { "data-status": status });
  const age = rows && !isCountOf(rows, totals) && `as of ${clock(rows.counted_at)}`;
  const spent = spending(totals.cost_usd, totals.unconfirmed_usd);
  return h(
    "section.card",
    { "aria-label": "Totals" },
    h(
      "dl.stats",
      figure("Rows", null, sum(Object.values(kinds)), age || "each counted once"),
      figure("Done", "succeeded", kinds.done, `${count(rows?.verified ?? 0)} verified`),
      figure("Failed", "failed", kinds.failed, besides({ turned_down: kinds.turned_down })),
      figure("Cancelled", "cancelled", kinds.cancelled),
      figure("To do", "queued", kinds.queued + underWay, listed({ under_way: underWay })),
      stat("Cost", spent.figure, spent.note || "over all batches"),
    ),
    h(".overall", rows ? progress({ counts: rows.counts, breakdown }) : h(".progress")),
  );
}

async function loadVersions(path, known) {
  const read = (version) => get(`${path}${version ? `?${new URLSearchParams({ version })}` : ""}`);
  const job = await read(asked("version"));
  const other = Number(asked("against")) || job.version - 1;
  // A version never changes.
  const earlier = known?.earlier?.version === other ? known.earlier : other && (await read(other));
  return { job, earlier };
}

const definition = ({ job, earlier }) => [
  job.version < job.versions[0].number &&
    notice("info", `This is an old version. Rows start with version ${job.versions[0].number}.`),
  h(".card", settings(job)),
  card(
    "Definition",
    versionChoice("Version", job.versions, job.version, (version) => ({ version, against: null })),
    h(
      ".body.stack",
      h("p.prose", job.definition.instruction),
      taskFields(job.definition, ["job", "instruction"]),
    ),
  ),
  job.versions.length > 1 && comparedWith(earlier, job),
];

const settings = (job) =>
  h(
    "dl.stats.job-settings",
    stat("Version", count(job.version), new Date(job.saved_at).toLocaleString()),
    stat("Key", job.key ?? "None", job.key ? "Each runs once" : "Rows are matched by their cells"),
    stat("Hours", hoursOf(job), "When rows may start"),
    stat("At once", job.max_running ? count(job.max_running) : "No limit", "Over all its batches"),
  );

function versionChoice(label, versions, chosen, changes) {
  const option = ({ number, saved_at }) =>
    h(
      "option",
      { key: number, value: number, selected: number === chosen },
      `Version ${number}, ${new Date(saved_at).toLocaleString()}`,
    );
  return h(
    "select",
    { "aria-label": label, onchange: ({ target }) => go(linkWith(changes(target.value))) },
    !chosen && h("option", { selected: true }, "Choose a version"),
    versions.map(option),
  );
}

function comparedWith(earlier, job) {
  const others = job.versions.filter(({ number }) => number !== job.version);
  const side = ({ version, definition }) => [`Version ${version}`, definition];
  return card(
    "Difference",
    versionChoice("Compare with", others, earlier.version, (against) => ({ against })),
    h(
      ".body",
      (earlier && difference(side(earlier), side(job))) ||
        h("p.muted", earlier ? "They are the same." : "This is the first version."),
    ),
  );
}
