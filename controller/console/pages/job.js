// One job: what it does with a row, how that has changed, its batches and its routine.

import { get, jobPath } from "../core/api.js";
import { changedFields } from "../core/difference.js";
import { h } from "../core/dom.js";
import { count, revealed } from "../core/format.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { batchTable } from "../parts/batch-table.js";
import { button, card, heading, loaded, notice, PRIMARY, stat } from "../parts/blocks.js";
import { keySearch, loadKey } from "../parts/key-search.js";
import { routineCards, watchRoutine } from "../parts/routine.js";
import { taskFields } from "../parts/task-fields.js";
import { hoursOf } from "./jobs.js";
import { startWithJob } from "./new-batch.js";

export function jobPage(app, scope, name) {
  const read = (version) =>
    get(`${jobPath(name)}${version ? `?${new URLSearchParams({ version })}` : ""}`);
  const watch = scope.watch(async (known) => {
    const job = await read(asked("version"));
    const other = Number(asked("against")) || job.version - 1;
    // A version never changes.
    const earlier =
      known?.earlier?.version === other ? known.earlier : other && (await read(other));
    return { job, earlier };
  }, 3000);
  const key = scope.watch(() => loadKey(name), 3000);
  const routine = watchRoutine(scope, jobPath(name));
  const view = () => [
    heading(name, {
      trail: [["Jobs", "#/jobs"]],
      actions:
        watch.value &&
        app.may("submit") &&
        button("New batch", "plus", () => startWithJob(app, name), PRIMARY),
    }),
    watch.value && watch.error && !watch.error.isOutage && notice("danger", watch.error.message),
    loaded(watch, ({ job, earlier }) => [
      job.version < job.versions[0].number &&
        notice(
          "info",
          `This is an old version. Rows start with version ${job.versions[0].number}.`,
        ),
      h(".card", settings(job)),
      job.key && keySearch(key),
      definition(job),
      job.versions.length > 1 && difference(job, earlier),
      card(
        "Newest batches",
        null,
        job.batches.length ? batchTable(job.batches) : h("p.body.muted", "It has none."),
      ),
      routineCards(app, routine),
    ]),
  ];
  return { title: name, section: "jobs", view };
}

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

const definition = (job) =>
  card(
    "Definition",
    versionChoice("Version", job.versions, job.version, (version) => ({ version, against: null })),
    h(
      ".body.stack",
      h("p.prose", job.definition.instruction),
      taskFields(job.definition, ["job", "instruction"]),
    ),
  );

function difference(job, earlier) {
  const others = job.versions.filter(({ number }) => number !== job.version);
  const side = (version, lines, tag) =>
    h(
      "div",
      h("small", `Version ${version}`),
      h(
        "pre",
        lines.length
          ? lines.map(({ text, differs }) => h(differs ? tag : "span", `${revealed(text)}\n`))
          : h("span.muted", "Not set"),
      ),
    );
  const shown = ({ name, before, after }) =>
    h(
      "div",
      { key: name },
      h("strong", name),
      h(".halves", side(earlier.version, before, "del"), side(job.version, after, "ins")),
    );
  const fields = earlier ? changedFields(earlier.definition, job.definition) : [];
  return card(
    "Difference",
    versionChoice("Compare with", others, earlier.version, (against) => ({ against })),
    h(
      ".body.stack.difference",
      fields.length
        ? fields.map(shown)
        : h("p.muted", earlier ? "They are the same." : "This is the first version."),
    ),
  );
}
