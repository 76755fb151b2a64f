// Deleting a batch, its tasks with some labels, or one task, each after a count and a confirmation.

import { batchPath, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { inWords, labelsOf, shownFilter } from "../core/filter.js";
import { count, counted } from "../core/format.js";
import { DANGER } from "./blocks.js";
import { ask } from "./dialog.js";

/** A deletion takes no status, reason or outcome, and must never take more than the list shows. */
export const showsDeletable = ({ status, reason, outcome }) => !status && !reason && !outcome;

export function deleteShown({ name }) {
  const filter = shownFilter();
  const labels = labelsOf(filter);
  if (labels) return remove({ batch: name, labels }, (tasks) => `${tasks} with ${inWords(filter)}`);
  const what = (tasks) => `this batch and its ${tasks}`;
  return remove({ batch: name, whole_batch: true }, what, "/batches");
}

export const deleteTask = ({ batch, id }) =>
  remove({ batch, ids: [id] }, () => "this task", batchPath(batch));

async function remove(which, what, nextPage) {
  const { count: found, queued, keyless } = await post("/delete/preview", which);
  if (!found && !which.whole_batch) return ask({ title: "No task to delete" }).then(() => null);
  const sure = await ask({
    title: `Delete ${what(counted(found, "task"))}?`,
    body: [
      h("p", "Results, steps, screenshots and files all go. It cannot be undone."),
      queued > 0 && h("p", `${count(queued)} queued will never start.`),
      keyless > 0 &&
        h("p", `${count(keyless)} ran without a key, and would run again if submitted.`),
    ],
    confirm: "Delete for good",
    tone: DANGER,
  });
  if (!sure) return null;
  const { count: deleted, files_left: left } = await post("/delete", { ...which, at_most: found });
  if (nextPage) location.replace(`#${nextPage}`);
  const later = left ? ` The fleet keeps trying to delete ${counted(left, "file")}.` : "";
  return `Deleted ${counted(deleted, "task")}.${later}`;
}
