// The few rows of a sheet that are tried before the rest: which they are, and what came of them.

import { batchPath, get, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted, dollars, sum } from "../core/format.js";
import { recall } from "../core/typed.js";
import { linkWith } from "../core/url-state.js";
import { button, card, linkButton, loaded, notice } from "./blocks.js";
import { rowsToRun } from "./comparison.js";
import { ask } from "./dialog.js";
import { holdNotices } from "./holds.js";
import { isFinal, resultBadge } from "./status.js";
import { summary } from "./task-list.js";
import { attempt } from "./toasts.js";

const ROWS = 3;
const MOST_SHOWN = 12;

/** For a batch that this tab has started as a trial, the way back to its form, if that is elsewhere. */
export function trialNotice(batch, subject = "This") {
  const form = recall(`trial.${batch}`);
  const text = `${subject} is a trial. The other rows of its sheet have not been started.`;
  const isElsewhere = form && form.split("?")[0] !== linkWith({}).split("?")[0];
  return isElsewhere && notice("info", text, linkButton("Go on to the rest", null, form));
}

export function watchTrial(scope, draft) {
  return scope.watch(async (known) => {
    const { trial } = draft;
    if (!trial) return undefined;
    const batch = await get(batchPath(trial.batch));
    // A batch's counters move with every change to one of its tasks.
    const state = JSON.stringify([trial.ids, batch.counts, batch.cost_usd]);
    const isSame = known?.trial === trial && known.state === state;
    const unlessDeleted = (error) => (error.status === 404 ? [] : Promise.reject(error));
    const read = (id) => get(taskPath(trial.batch, id)).catch(unlessDeleted);
    const results = isSame
      ? known.results
      : (await Promise.all(trial.ids.slice(-MOST_SHOWN).map(read))).flat();
    if (trial !== draft.trial) return undefined;
    draft.followLimits(batch);
    const ending = results.every(isFinal) && results.map(({ finished_at }) => finished_at).join();
    if (ending && ending !== known?.ending) draft.renew();
    return { trial, batch, state, results, ending };
  }, 1500);
}

/** Each row that would run, of the first 100: its position, its id, and whether it was tried. */
function rowsAhead({ preview, trial }) {
  const tried = trial?.batch === preview.name ? trial.ids : [];
  return preview.first_to_run.map((position) => {
    const id = preview.comparison.ids[position - 1];
    const state = preview.comparison.rows.find((row) => row.id === id)?.state;
    return { position, id, wasTried: tried.includes(id), isChanged: state === "changed" };
  });
}

/** Tried rows that an edit has given another chance, or else the next few. Null if that is all. */
export function nextTrial(draft) {
  if (!draft.preview || draft.kind === "task") return null;
  const ahead = rowsAhead(draft);
  const again = ahead.filter((row) => row.wasTried && row.isChanged);
  const picked = again.length ? again : ahead.filter((row) => !row.wasTried).slice(0, ROWS);
  const limit = picked.at(-1)?.position;
  const covered = ahead.filter(({ position }) => position <= limit);
  if (!limit || covered.length === rowsToRun(draft.preview.comparison)) return null;
  const rows = covered.filter((row) => !row.wasTried || row.isChanged).length;
  if (again.length) return { limit, label: `Try ${counted(rows, "row")} again` };
  if (draft.trial) return { limit, label: `Try ${rows} more` };
  return { limit, label: limit === rows ? `Try the first ${rows}` : `Try ${rows} of them` };
}

export function trialCard(app, draft, watch, isReady) {
  const line = (result) =>
    h(
      "li",
      { key: result.id },
      h("a", { href: `#${taskPath(result.batch, result.id)}` }, result.id),
      resultBadge(result),
      h("span.muted", result.attempts > 0 && dollars(result.cost_usd)),
      summary({ ...result, labels: {} }),
      isReady && rerunButton(app, draft, result),
    );
  return card(
    "Trial",
    h("a", { href: `#${batchPath(draft.trial.batch)}` }, `Batch ${draft.trial.batch}`),
    loaded(watch, ({ batch, results }) => [
      h(
        ".body.stack",
        holdNotices(app, batch.holds, batch.name),
        h("p", { role: "status" }, projection(draft, batch, results)),
      ),
      h("ul.tried", results.map(line)),
    ]),
  );
}

const meanCost = (rows) => sum(rows.map((row) => row.cost_usd + row.unconfirmed_usd)) / rows.length;

function projection({ preview, isCurrent }, batch, results) {
  const done = results.filter((each) => each.status === "succeeded" && !each.rehearsal);
  const said = `${count(done.length)} of ${counted(results.length, "row")} succeeded`;
  if (!results.every(isFinal)) return `${said} so far. The cost is projected once all have ended.`;
  const ran = done.filter(({ attempts }) => attempts);
  if (!ran.length) return `${said}, so there is no cost to project.`;
  // A row that failed early must not lower it, and one that failed at length must not be left out.
  const each = Math.max(meanCost(ran), meanCost(results.filter(({ attempts }) => attempts)));
  const rest = isCurrent && preview && rowsToRun(preview.comparison);
  if (!rest) return `${said}, at ${dollars(each)} a row.`;
  const left = (batch.max_cost_usd ?? Infinity) - batch.cost_usd - batch.unconfirmed_usd;
  const warning = each * rest > left ? " That is more than the budget has left." : "";
  return `${said}. At ${dollars(each)} a row, the other ${count(rest)} would cost about ${dollars(each * rest)}.${warning}`;
}

/** For a row that failed, and that the next start would leave alone. */
function rerunButton(app, draft, { batch, id, acted }) {
  const { name, comparison } = draft.preview;
  const state = name === batch && comparison.rows.find((row) => row.id === id)?.state;
  if (state !== "failed" && state !== "unconfirmed") return null;
  const limit = comparison.ids.indexOf(id) + 1;
  const others = rowsAhead(draft).filter(
    (row) => row.position < limit && (row.isChanged || !row.wasTried),
  );
  const perform = async () => {
    // This stores the edit, which the retry then runs with.
    await draft.tryUpTo(limit, linkWith({}));
    const queued = await post(`${batchPath(batch)}/retry`, { ids: [id], include_acted: acted });
    return queued.count ? `Queued ${id} again.` : `${id} was not queued. Its page says why.`;
  };
  const body = [
    h("p", "It runs with the job as it is in the form now."),
    others.length > 0 &&
      h("p", `So ${others.length > 1 ? "do" : "does"} ${others.map((row) => row.id).join(", ")}.`),
    acted &&
      notice(
        "warning",
        "It had acted. If the application holds it, this may enter it twice. Look there first.",
      ),
  ];
  const question = { title: `Run ${id} again?`, body, confirm: "Run it again", perform };
  return button("Run again", "retry", () => attempt(app, () => ask(question)), {
    "aria-label": `Run again: ${id}`,
  });
}
