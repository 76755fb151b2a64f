// Settles a row that did not succeed: it is done after all, it runs again, or it is set aside.

import { batchPath, get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, counted, revealed } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { forget, keep, recall } from "../core/typed.js";
import { AS_TYPED, button, card, DANGER, field, notice, PRIMARY } from "./blocks.js";
import { decisionForm, isAnswerable, rescueFocus } from "./deciding.js";
import { ask } from "./dialog.js";
import { attempt } from "./toasts.js";

export const FINDINGS = {
  done: "found it in the application",
  not_done: "queued it again",
  set_aside: "set it aside",
};
const LEFT_ALONE = {
  in_doubt: "Nobody will have looked whether they are in the application.",
  rejected: "The application turned them down, so their work is not done.",
};

const isUnsuccessful = ({ status }) => status === "failed" || status === "cancelled";

const cellsKey = (path) => `cells ${path}`;
const correctionsOf = (path) => new Map(recall(cellsKey(path)) ?? []);

/** While it is, no other button may run the row: that would be without what was typed. */
export const isBeingCorrected = (path) => correctionsOf(path).size > 0;

export const loadStanding = (path) => get(`${path}/settlement`);

/** Who last settled a row, if anybody has. */
export function whoSettled({ settlements }) {
  const { by, finding, at } = settlements.at(-1) ?? {};
  return finding && `${by} ${FINDINGS[finding]} ${ago(at)}.`;
}

/** Gives a function that draws the form from a task's record, for one visit to its page. */
export function followSettling(app, scope, path) {
  const form = settlingForm(app, path);
  let watch;
  return ({ result }) => {
    if (!watch && !isUnsuccessful(result)) return null;
    watch ??= scope.watch(() => loadStanding(path), 3000);
    const standing = watch.value;
    // The form must be about the ending that the rest of the page shows.
    const isOpen =
      standing?.result.finished_at === result.finished_at &&
      isUnsuccessful(standing.result) &&
      !result.duplicate_of &&
      result.reason !== "conflict";
    return [
      standing?.result.settlements.length > 0 && notice("info", whoSettled(standing.result)),
      isOpen && app.may("submit") && card("Settle", null, h(".body", form(standing))),
    ];
  };
}

/** Gives a function that draws the form. It stays with the ending that it was first drawn for. */
export function settlingForm(app, path, onSettled = () => {}) {
  let seen;
  let isSettledHere = false;

  return ({ need, cursor, result, cells: given, fixed }) => {
    const look = () => {
      [seen, isSettledHere] = [cursor, false];
    };
    if (seen === undefined || (isSettledHere && cursor !== seen)) look();
    if (cursor !== seen) {
      const goOn = button("Settle it as it is now", null, () => {
        look();
        redraw();
      });
      return notice("warning", "It has changed since you opened it. Look at it again.", goOn);
    }

    const typed = correctionsOf(path);
    const cells = Object.entries(given).map(([name, was]) => ({
      name,
      was,
      value: fixed.includes(name) ? was : (typed.get(name) ?? was),
    }));
    const changed = cells.filter(({ was, value }) => value !== was);
    const undo = () => {
      forget(cellsKey(path));
      redraw();
    };
    const key = `${path} ${cursor}`;
    const settle = (label, iconName, finding, said, props) => {
      const sent = finding === "not_done" ? changed : [];
      const body = {
        finding,
        cursor,
        cells: Object.fromEntries(sent.map((c) => [c.name, c.value])),
      };
      const send = async () => {
        const settled = await post(`${path}/settle`, body);
        isSettledHere = true;
        if (finding !== "set_aside") undo();
        onSettled();
        // A row is done with the values that ran, which this task's may not be.
        if (settled.reason === "conflict") throw new Error(settled.message);
        return said;
      };
      const press = () => attempt(app, send).then(rescueFocus);
      return button(label, iconName, press, { disabled: !isAnswerable(key), ...props });
    };
    const cellField = ({ name, was, value }) => {
      const oninput = ({ target }) => {
        if (target.value === was) typed.delete(name);
        else typed.set(name, target.value);
        keep(cellsKey(path), [...typed]);
        redraw();
      };
      // An input would drop a cell's line breaks.
      const props = {
        ...AS_TYPED,
        value,
        oninput,
        readonly: !app.may("submit") || fixed.includes(name),
      };
      const control = h(/[\r\n]/.test(was) ? "textarea" : "input", props);
      const hint = fixed.includes(name)
        ? "Cannot be corrected here"
        : value !== was && `Was: ${revealed(was) || "empty"}`;
      return field(revealed(name), control, hint);
    };

    const newer = Object.entries(result.row)
      .filter(([name, cell]) => name in given && given[name] !== cell)
      .map(([name, cell]) => `${name} “${cell}”`);
    const isInDoubt = need ? need === "in_doubt" : result.acted && !result.outcome;
    const again = isInDoubt ? "It is not: run it again" : "Run it again";
    const buttons = [
      isInDoubt &&
        settle("It is in the application", "check", "done", `Marked ${result.id} as done.`, {
          // It would be recorded with the cells that it had, and not with those that are shown.
          ...(changed.length > 0 && { disabled: true, title: "Undo your changes first" }),
        }),
      settle(again, "retry", "not_done", `Queued ${result.id} again.`, !isInDoubt && PRIMARY),
      need && settle("Set aside", null, "set_aside", `Set ${result.id} aside.`),
      changed.length > 0 && button(`Undo ${counted(changed.length, "change")}`, null, undo),
    ];
    return h(
      "form.stack",
      decisionForm(key, "Settlement"),
      newer.length > 0 &&
        notice(
          "info",
          revealed(`A later file changed its cells. It ran with ${newer.join(", ")}.`),
        ),
      cells.length > 0 && h(".cells", cells.map(cellField)),
      isInDoubt &&
        h(
          "p.muted",
          "It had acted, so look in the application first. A repeat could enter it twice.",
        ),
      app.may("submit")
        ? h(".actions", buttons)
        : h("p.muted", "Settling needs a token with the role submit."),
    );
  };
}

/** Sets aside those of a batch's rows that have this need when they are counted, and no others. */
export async function setAllAside(batch, need) {
  const { groups } = await get(`/inbox?${new URLSearchParams({ need, batch, limit: "1" })}`);
  if (!groups.length) return "None is left to set aside.";
  const { count, cursor } = groups[0];
  const rows =
    need === "rejected" ? counted(count, "rejected row") : `${counted(count, "row")} in doubt`;
  const done = await ask({
    title: `Set ${rows} aside?`,
    body: h(
      "p",
      `All such rows of ${batch} leave the inbox, and keep their status. ${LEFT_ALONE[need]} Each can still be settled on its own page.`,
    ),
    confirm: "Set them aside",
    tone: DANGER,
    perform: () => post(`${batchPath(batch)}/set-aside`, { need, counted: { count, cursor } }),
  });
  return done && `Set ${counted(done.count, "row")} aside.`;
}
