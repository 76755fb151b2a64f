// What a task's timeline and its desktop share: the heading, and the record behind both.

import { batchPath, get, taskPath } from "../core/api.js";
import { button, DANGER, heading, tabs } from "./blocks.js";
import { deleteTask } from "./delete-commands.js";
import { isBeingCorrected } from "./settling.js";
import { badge, isFinal, isLive, resultBadge } from "./status.js";
import { cancelTask, retryTask } from "./task-commands.js";
import { attempt } from "./toasts.js";

export function watchRecord(scope, path) {
  const whole = () => get(`${path}/record`);
  async function load(known) {
    if (!known) return whole();
    // A finished record changes only when its result does.
    if (isFinal(known.result)) return isSame(await get(path), known.result) ? known : whole();
    const { number = 0, steps = [] } = known.attempts.at(-1) ?? {};
    // Only a step that is complete stays as it is.
    const open = steps.findIndex(({ complete }) => !complete);
    const step = (steps[(open < 0 ? steps.length : open) - 1]?.index ?? -1) + 1;
    const news = await get(`${path}/record?attempt=${number}&step=${step}`);
    // The task may have been deleted, and another given its id.
    if (isFinal(news.result) || news.result.created_at !== known.result.created_at) return whole();
    const attempts = news.attempts.map((attempt, place) => {
      const isKept = ({ index }) => attempt.number < number || index < step;
      const kept = known.attempts[place]?.steps.filter(isKept) ?? [];
      return { ...attempt, steps: [...kept, ...attempt.steps] };
    });
    return { ...news, attempts };
  }
  return scope.watch(load, 1500);
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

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
          !isBeingCorrected(taskPath(batch, id)) &&
          button("Retry", "retry", command(retryTask)),
      ],
      app.may("admin") && !isLive(result) && button("Delete", "bin", command(deleteTask), DANGER),
    ],
  });
}
