// Starts work: a sheet or a task file, or one task. What would run is shown before anything does.

import { batchPath, get, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { Draft } from "../core/draft.js";
import { count, counted } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { asked, go } from "../core/url-state.js";
import { button, card, heading, nothing, notice, PRIMARY, tabs } from "../parts/blocks.js";
import { comparison, rowsToRun, stateTag, whatWasQueued } from "../parts/comparison.js";
import { draftForm, inFormWords } from "../parts/draft-form.js";
import { taskFields } from "../parts/task-fields.js";
import { attempt } from "../parts/toasts.js";

const TRIAL_TASKS = 3;

const draftsOf = (app) =>
  (app.memory.drafts ??= { sheet: new Draft(false), task: new Draft(true) });

export function startWithJob(app, name) {
  draftsOf(app).sheet.set("job", name);
  go("#/new");
}

export function newPage(app, scope) {
  const drafts = draftsOf(app);
  const jobs = scope.watch(async () => (await get("/jobs?limit=1000")).jobs, 10_000);
  let isSending = false;

  async function start(draft, limit) {
    const { total, tasks } = draft.preview;
    const toRun = rowsToRun(draft.preview.comparison);
    isSending = true;
    redraw();
    await attempt(app, async () => {
      const { name, comparison: made } = await post("/sheets", { ...draft.request(), limit });
      app.memory.trial = limit && { name, total, toRun };
      if (limit || draft.isSingle) draft.renew();
      else drafts.sheet = new Draft(false);
      go(`#${draft.isSingle ? `${taskPath(name, tasks[0].id)}/desktop` : batchPath(name)}`);
      return whatWasQueued(made);
    });
    isSending = false;
    redraw();
  }

  function buttons(draft) {
    const total = draft.preview?.total ?? 0;
    const compared = draft.preview?.comparison;
    const disabled = !total || Boolean(compared.refusal) || !draft.isCurrent || isSending;
    const toRun = total && !compared.refusal && rowsToRun(compared);
    const idle = total && !compared.refusal ? "Submit, and run none" : "Start";
    const label = toRun ? `Start ${counted(toRun, "task")}` : idle;
    return h(
      ".actions",
      total > TRIAL_TASKS &&
        button(`Try the first ${TRIAL_TASKS}`, null, () => start(draft, TRIAL_TASKS), { disabled }),
      button(label, "play", () => start(draft), {
        ...PRIMARY,
        disabled,
        key: "all",
      }),
    );
  }

  function view() {
    if (!app.may("submit")) {
      return [
        heading("New batch"),
        nothing("info", "This token cannot start tasks", "That needs the role submit."),
      ];
    }
    const isSingle = asked("kind") === "task";
    const draft = isSingle ? drafts.task : drafts.sheet;
    const kinds = [
      ["From a sheet", "#/new", !isSingle],
      ["One task", "#/new?kind=task", isSingle],
    ];
    return [
      heading("New batch", { actions: tabs("Kind", kinds) }),
      h(
        ".composer",
        { key: isSingle },
        draftForm(draft, jobs.value ?? []),
        card(
          "Preview",
          buttons(draft),
          h(".preview", { "aria-busy": !draft.isCurrent }, preview(draft)),
        ),
      ),
    ];
  }
  return { title: "New batch", section: "plus", view };
}

function preview(draft) {
  const { preview: found, problem, isSingle, file } = draft;
  if (problem) return notice("danger", inFormWords(problem));
  if (!found) {
    const next = isSingle || file ? "Write the instruction" : "Choose a file";
    return nothing(
      "file",
      "Nothing to show yet",
      `${next}, and you see here exactly what would run.`,
    );
  }
  const { name, total, tasks, notes } = found;
  const shown = (task, at) =>
    h(
      "li",
      h("strong", task.id),
      h(
        ".stack",
        stateTag(found.comparison, found.comparison.ids[at]),
        h("p.prose", task.instruction),
        taskFields(task, ["id", "instruction", "row"]),
      ),
    );
  return [
    notes.map((note) => notice("warning", note)),
    !isSingle && comparison(draft),
    h(
      "p.muted",
      total > tasks.length
        ? `The first ${tasks.length} of ${count(total)} tasks`
        : counted(total, "task"),
      " for the batch ",
      h("strong", name),
    ),
    h("ol", { tabindex: 0, "aria-label": "Tasks that would run" }, tasks.map(shown)),
  ];
}
