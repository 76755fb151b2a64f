// Keeps a costly answer about a batch fresh, by asking for it only when the batch has changed.

import { get, getShared } from "./api.js";

const TICK_MS = 1000;
// An edit to a queued row changes none of a batch's figures.
const OLDEST_MS = 60_000;

/**
 * `source` is `{latest, commands}`: the promise of the batch, and how many commands the user has
 * given. `plan(batch, answer)` gives the `path` to ask, the `state` that the answer depends on, and
 * the `restMs` between two requests, which the user's own command cuts short.
 *
 * The watch's value is `{path, answer}`.
 */
export function follow(scope, source, plan) {
  return scope.watch(async (known) => {
    const { commands } = source;
    const { path, state, restMs } = plan(await source.latest, known?.answer);
    const [now, seen] = [Date.now(), JSON.stringify(state)];
    const changedAt = seen === known?.seen ? known.changedAt : now;
    const isUrgent = known && commands !== known.commands;
    if (known?.path === path) {
      const isOutdated = known.asOf < Math.max(changedAt, now - OLDEST_MS);
      const isResting = !isUrgent && now < known.askedAt + restMs;
      if (!isOutdated || isResting) return { ...known, seen, changedAt };
    }
    // Another tab's answer may be from before the change, and is then asked for once more.
    const maxAgeMs = isUrgent || restMs < TICK_MS ? 0 : restMs;
    const answer = await (maxAgeMs ? getShared(path, maxAgeMs) : get(path));
    return { path, answer, seen, changedAt, commands, askedAt: now, asOf: now - maxAgeMs };
  }, TICK_MS);
}

/** An answer to the filter before this one must not be shown under this one. */
export const answerTo = (path, { value }) => (value?.path === path ? value.answer : undefined);
