// What a task's timeline and its desktop share: the heading, and the record behind both.

import { batchPath, get, taskPath } from "../core/api.js";
import { button, DANGER, heading, tabs } from "./blocks.js";
import { deleteTask } from "./delete-commands.js";
import { badge, isFinal, isLive, resultBadge } from "./status.js";
import { cancelTask, retryTask } from "./task-commands.js";
import { attempt } from "./toasts.js";

export function watchRecord(scope, path) {
  // A finished record is large and changes only by a retry, which its result shows.
  async function load(known) {
    if (!known || !isFinal(known.result)) return get(`${path}/record`);
    const { status, attempts } = await get(path);
    return status === known.result.status && attempts === known.result.attempts ? known : load();
  }
  return scope.watch(load, 1500);
}

export const openQuestion = (record) =>
  record.attempts.at(-1)?.approvals.find(({ decision }) => !decision && isLive(record.result));

export function taskHeading(app, batch, id, result, isDesktop) {
  const link = `#${taskPath(batch, id)}`;
  const command = (work) => () => attempt(app, () => work(result));
  return heading(id, {
    trail: [
      ["Batches", "#/batches"],
      [batch, `#${batchPath(batch)}`],
    ],
    beside: result && [
      resultBadge({ ...result, reason: null }),
      result.verified && badge("check", "Verified"),
    ],
    actions: result && [
      (isLive(result) || isDesktop) &&
        tabs("View", [
          ["Timeline", link, !isDesktop],
          ["Live desktop", `${link}/desktop`, isDesktop],
        ]),
      app.may("submit") && [
        !isFinal(result) && button("Cancel", "cross", command(cancelTask), DANGER),
        ["failed", "cancelled"].includes(result.status) &&
          button("Retry", "retry", command(retryTask)),
      ],
      app.may("admin") && !isLive(result) && button("Delete", "bin", command(deleteTask), DANGER),
    ],
  });
}
