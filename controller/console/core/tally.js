// What a batch's or a fleet's counts mean, said the same way on every page.

import { count, dollars } from "./format.js";

/** Each task once: a rehearsal is no success, and a row that was turned down is no failure. */
export const tally = (counts, { rehearsed, turned_down }) => ({
  done: counts.succeeded - rehearsed,
  rehearsed,
  turned_down,
  failed: counts.failed - turned_down,
  cancelled: counts.cancelled,
  waiting: counts.waiting,
  running: counts.running,
  queued: counts.queued,
});

export const kindInWords = (kind) => kind.replace("turned_down", "rejected").replaceAll("_", " ");

/** `{done: 2, failed: 0, turned_down: 1}` as "2 done, 1 rejected". */
export const listed = (numbers) =>
  Object.entries(numbers)
    .filter(([, number]) => number > 0)
    .map(([kind, number]) => `${count(number)} ${kindInWords(kind)}`)
    .join(", ");

export const besides = (numbers) => listed(numbers) && `besides ${listed(numbers)}`;

/** How the `done` tasks are known to be done. */
export const evidence = (done, { verified, duplicates }) => ({
  verified,
  done_before: duplicates,
  unchecked: done - verified - duplicates,
});

/** The sum that a budget is enforced on, and a note on it. */
export function spending(cost, unconfirmed, budget) {
  const notes = [
    budget && `of ${dollars(budget)}`,
    unconfirmed > 0 && `includes ${dollars(unconfirmed)} unconfirmed`,
  ];
  return { figure: dollars(cost + unconfirmed), note: notes.filter(Boolean).join("; ") };
}
