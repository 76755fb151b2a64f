// The routine of a batch's job. A job that has no name has no page of its own to show it on.

import { batchPath } from "../core/api.js";
import { heading } from "../parts/blocks.js";
import { routineCards, watchRoutine } from "../parts/routine.js";

export function batchRoutinePage(app, scope, batch) {
  const routine = watchRoutine(scope, batchPath(batch));
  const trail = [
    ["Batches", "#/batches"],
    [batch, `#${batchPath(batch)}`],
  ];
  const view = () => [heading("Routine", { trail }), routineCards(app, routine)];
  return { title: `Routine of ${batch}`, section: "batches", view };
}
