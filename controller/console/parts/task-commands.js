// The commands on a batch or a task, each with its confirmation dialog.

import { batchPath, download, get, patch, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { inWords, labelsOf, queryOf, retriable, shownFilter } from "../core/filter.js";
import { count, counted } from "../core/format.js";
import { DOLLARS, dollarsIn, WHOLE, wholeNumberIn } from "../core/numbers.js";
import { redraw } from "../core/redraw.js";
import { choice, DANGER, field } from "./blocks.js";
import { ask } from "./dialog.js";

const MAY_REPEAT = "Its work may be partly or wholly done, so look in the application first.";
const FORMATS = [
  ["xlsx", "Excel workbook", "Your cells as they came, and a sheet for each list"],
  ["csv", "CSV", "Text that looks like a formula gains an apostrophe"],
  ["csv exact", "Exact CSV", "For programs to import, not for a spreadsheet to open"],
  ["jsonl", "JSON Lines", "Every value exactly"],
];

const LIMITS = [
  {
    name: "max_cost_usd",
    label: "Budget in dollars",
    props: DOLLARS,
    read: dollarsIn,
    hint: "Queued tasks wait once it is spent.",
  },
  { name: "max_running", label: "Most tasks at once", props: WHOLE, read: wholeNumberIn },
];

const within = (filter) =>
  inWords(filter) && h("p", "Only those that match ", h("strong", inWords(filter)), ".");

const sayNone = (title, filter) => ask({ title, body: within(filter) }).then(() => null);

/** Tasks start all the time, so those that run now are named one by one. */
async function idsShown(path, filter) {
  const query = queryOf({ ...filter, limit: 1000 });
  const ids = [];
  for (let after = 0; after !== null; ) {
    const { results, next } = await get(`${path}/tasks?${query}&after=${after}`);
    ids.push(...results.map(({ id }) => id));
    after = next;
  }
  return ids;
}

export async function cancelShown({ name }) {
  const [path, filter] = [batchPath(name), shownFilter()];
  const which = ["running", "waiting"].includes(filter.status)
    ? { ids: await idsShown(path, filter) }
    : { status: filter.status || null, labels: labelsOf(filter) };
  const { count: found } = await post(`${path}/cancel/preview`, which);
  if (!found) return sayNone("No task to cancel", filter);
  const sure = await ask({
    title: `Cancel ${counted(found, "task")}?`,
    body: [
      within(filter),
      h(
        "p",
        "Queued tasks will not start. Running ones stop where they are, and what they have done stays done.",
      ),
    ],
    confirm: "Cancel tasks",
    tone: DANGER,
  });
  if (!sure) return null;
  // With no filter it means the whole batch, even one that is still growing.
  const changed = await post(`${path}/cancel`, {
    ...which,
    at_most: inWords(filter) ? found : null,
  });
  return `Cancelled ${counted(changed.count, "task")}.`;
}

export async function cancelTask({ batch, id }) {
  const sure = await ask({
    title: "Cancel this task?",
    body: h("p", "It stops where it is, and what it has done stays done."),
    confirm: "Cancel task",
    tone: DANGER,
  });
  return sure && (await post(`${taskPath(batch, id)}/cancel`)) && "Cancelled.";
}

/** Counts the tasks, those that had acted apart, and gives the means to queue exactly those. */
async function previewRetry(batch, which) {
  const path = `${batchPath(batch)}/retry`;
  const { count: clean, skipped_acted: acted, cursor } = await post(`${path}/preview`, which);
  const total = (withActed) => clean + (withActed ? acted : 0);
  const queue = (include_acted) =>
    post(path, { ...which, include_acted, counted: { count: total(include_acted), cursor } });
  return { acted, total, queue };
}

export async function retryShown({ name, counts, breakdown }) {
  const status = retriable(shownFilter(), counts);
  const filter = { ...shownFilter(), status };
  const reason = status === "cancelled" ? status : filter.reason;
  const which = {
    reasons: reason ? [reason] : null,
    outcomes: filter.outcome ? [filter.outcome] : null,
    labels: labelsOf(filter),
  };
  const { acted, total, queue } = await previewRetry(name, which);
  if (!total(true)) return sayNone("No task to run again", filter);
  const hasOutcomes =
    breakdown.turned_down > 0 && !filter.outcome && ["", "gave_up"].includes(reason);
  let withActed = false;
  const onchange = ({ target }) => {
    withActed = target.checked;
    redraw();
  };
  const sure = await ask(() => ({
    title: `Run ${counted(total(withActed), "task")} again?`,
    body: [
      within(filter),
      hasOutcomes && h("p", "That includes any that the application turned down."),
      acted > 0 &&
        choice(
          { type: "checkbox", onchange },
          `Include tasks that had acted (${count(acted)} of ${count(total(true))})`,
          "They had clicked or typed, so a repeat could enter something twice.",
        ),
    ],
    confirm: total(withActed) > 0 && "Queue again",
  }));
  if (!sure) return null;
  const { count: queued, skipped_acted: left } = await queue(withActed);
  return `Queued ${counted(queued, "task")} again.${left ? ` Left out ${count(left)} that had acted.` : ""}`;
}

export async function retryTask({ batch, id }) {
  const { acted, queue } = await previewRetry(batch, { ids: [id] });
  const warning = { title: "This task had acted", body: h("p", MAY_REPEAT), tone: DANGER };
  if (acted && !(await ask({ ...warning, confirm: "Run it again" }))) return null;
  await queue(acted > 0);
  return "Queued again.";
}

/** Sends only what was changed here, so that it undoes nothing that somebody else has set since. */
export async function changeLimits(batch) {
  const before = (name) => String(batch[name] ?? "");
  const perform = async (typed) => {
    const changes = LIMITS.filter(({ name }) => typed[name].trim() !== before(name)).map(
      ({ name, label, read }) => [name, read(typed[name], label)],
    );
    if (!changes.length) return null;
    await patch(batchPath(batch.name), Object.fromEntries(changes));
    return "Saved the limits.";
  };
  return ask({
    title: "Limits of this batch",
    body: LIMITS.map(({ name, label, props, hint }) =>
      field(
        label,
        h("input", { name, value: before(name), placeholder: "No limit", ...props }),
        hint,
      ),
    ),
    confirm: "Save",
    perform,
    keepAs: `limits.${batch.name}`,
  });
}

export async function exportResults({ name, total }) {
  const filter = shownFilter();
  const perform = async (answer) => {
    const [format, exact] = answer.format.split(" ");
    const list = answer.list.trim();
    const query = queryOf({ format, exact: exact && "true", list, ...(answer.filtered && filter) });
    const file = `${name}-${list || "results"}.${format}`;
    const headers = await download(`${batchPath(name)}/export?${query}`, file);
    return JSON.parse(headers.get("deskfleet-notes") ?? "[]");
  };
  const notes = await ask({
    title: "Export results",
    body: [
      h("p", "Your rows, each with its status, answer, time and cost."),
      FORMATS.map(([value, ...text], at) =>
        choice({ type: "radio", name: "format", value, checked: at === 0 }, ...text),
      ),
      inWords(filter) &&
        choice(
          { type: "checkbox", name: "filtered", checked: true },
          `Only those that match ${inWords(filter)}`,
          `Otherwise all ${count(total)} are exported`,
        ),
      field(
        "Only the items of a list",
        h("input", { name: "list", placeholder: "output.invoices" }),
        "Optional. A workbook has a sheet for each list anyway.",
      ),
    ],
    confirm: "Download",
    perform,
    keepAs: `export.${name}`,
  });
  if (notes?.length) await ask({ title: "Exported", body: notes.map((note) => h("p", note)) });
}
