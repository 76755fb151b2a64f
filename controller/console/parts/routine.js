// A job's routine: one version's steps, all its versions, and the rows that the shown one did.

import { get, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, count, counted, dollars, revealed, words } from "../core/format.js";
import { asked, linkWith } from "../core/url-state.js";
import { button, card, DANGER, loaded, notice, PRIMARY, rowLink, table } from "./blocks.js";
import { ask } from "./dialog.js";
import { pageQuery, pager } from "./pager.js";
import { replayFigures } from "./replay-figures.js";
import { routineSteps } from "./routine-steps.js";
import { followCosts } from "./row-costs.js";
import { badge, isFinal, resultBadge } from "./status.js";
import { attempt } from "./toasts.js";

export { routineSteps };

const LOOKS = {
  proposed: "waiting",
  active: "succeeded",
  replaced: "cancelled",
  withdrawn: "failed",
  retired: "cancelled",
};

// What no count announces, such as a row that was deleted, shows within this time.
const UNCHANGED_MS = 60_000;

/** `owner` is the path of a job, or of one of its batches. Only the history is polled. */
export function watchRoutine(scope, owner) {
  const path = `${owner}/routine`;
  // The steps that someone is reading must not give way to a version that is learned meanwhile.
  let firstShown;
  const [steps, rows] = [whenChanged(), whenChanged()];
  const costs = followCosts(path);
  return scope.watch(async (known) => {
    const history = await get(path);
    costs.refresh(history.finishes);
    firstShown ??= (history.proposed ?? history.active ?? history.newest)?.version;
    const version = Number(asked("routine")) || firstShown;
    if (!version) return { path, history, costs };
    const now = history.versions.find((each) => each.version === version);
    const isFull = known?.page?.next && known.page.rows.every(({ result }) => isFinal(result));
    const [described, page] = await Promise.all([
      // Its first verified row may have pictures that the rows that taught it lack.
      steps(`${path}/${version}`, now?.rows.verified > 0),
      rows(`${path}/${version}/rows?${pageQuery()}`, isFull || now?.rows),
    ]);
    return { path, history, costs, shown: { ...described, ...now }, page };
  }, 3000);
}

/** Gives a `get` that repeats its last answer for the same path and `sign`. */
function whenChanged() {
  let last;
  return async (path, sign) => {
    const question = JSON.stringify([path, sign]);
    if (last?.question === question && Date.now() - last.at < UNCHANGED_MS) return last.answer;
    const answer = await get(path);
    last = { question, answer, at: Date.now() };
    return answer;
  };
}

export const routineCards = (app, watch) =>
  loaded(watch, (value) => [value.costs.view(), cards(app, value)]);

function cards(app, { path, history, shown, page }) {
  if (!shown) return card("Routine", null, h("p.body.prose.muted", history.why_none));
  return [
    card(
      "Routine",
      h(".actions", routineCommands(app, path, shown)),
      h(
        ".body.stack",
        standing(history, shown),
        otherVersions(history, shown),
        routineSteps(shown),
      ),
    ),
    versions(history, shown),
    rowsDone(shown, page),
  ];
}

const stateBadge = ({ state }) => badge(LOOKS[state], words(state));
const versionLink = ({ version }) => linkWith({ routine: version, after: null });

function standing(history, shown) {
  const { version, state, changed_at, changed_by, why, at_once } = shown;
  const change = state === "active" ? "Approved" : words(state);
  const when = (time) => new Date(time).toLocaleString();
  const sentences = [
    `Learned ${when(shown.learned_at)}.`,
    changed_at && `${change}${changed_by ? ` by ${changed_by}` : ""} ${when(changed_at)}.`,
    at_once && `It replays up to ${counted(at_once, "row")} at once, and more as checks pass.`,
  ];
  return [
    h(
      ".routine-standing",
      h("strong", `Version ${version}`),
      stateBadge(shown),
      h("span.muted", sentences.filter(Boolean).join(" ")),
    ),
    why && !history.why_none?.includes(why) && notice("warning", revealed(why)),
  ];
}

/** What rows get now, and what waits for a person, unless that is the version that is shown. */
function otherVersions({ active, proposed, why_none, why_stopped }, shown) {
  const mention = (other, what) =>
    other &&
    other.version !== shown.version &&
    notice("info", [h("a", { href: versionLink(other) }, `Version ${other.version}`), what]);
  const why = why_none ?? why_stopped;
  return [
    why && notice("info", revealed(why)),
    mention(active, " is the one that rows get."),
    !why_none && mention(proposed, " waits for approval."),
  ];
}

/** Approve and Withdraw, as far as the version's state and the token's roles allow. */
export function routineCommands(app, path, { version, state }) {
  const command = (verb, done, tone, consequence) => {
    const question = {
      title: `${verb} version ${version}?`,
      body: h("p", consequence),
      confirm: `${verb} version ${version}`,
      tone,
      perform: () => post(`${path}/${version}/${verb.toLowerCase()}`),
    };
    return () => attempt(app, async () => (await ask(question)) && `${done} version ${version}.`);
  };
  const approve = command(
    "Approve",
    "Approved",
    PRIMARY,
    "Rows will be done by its steps, with no model: one at a time at first, and more as checks pass.",
  );
  const withdraw = command(
    "Withdraw",
    "Withdrew",
    DANGER,
    "Any row that it is replaying is handed over to the model. The job learns no other version until one is approved, or the job is edited.",
  );
  return [
    ["proposed", "replaced", "withdrawn"].includes(state) &&
      app.may("approve") &&
      button("Approve", "check", approve, state === "proposed" ? PRIMARY : {}),
    ["proposed", "active"].includes(state) &&
      (app.may("approve") || app.may("submit")) &&
      button("Withdraw", "cross", withdraw, DANGER),
    state === "proposed" &&
      !app.may("approve") &&
      h("span.muted", "Approving needs a token with the role approve."),
  ];
}

function versions(history, shown) {
  const columns = [
    ["Version", "name", (each) => rowLink(versionLink(each), `Version ${each.version}`)],
    ["State", "status", stateBadge],
    ["", "wide", ({ version }) => version === shown.version && h("span.tag", "Shown")],
    ["Replayed", "figure", ({ rows }) => count(rows.whole)],
    ["Partly", "extra", ({ rows }) => count(rows.part)],
    ["Verified", "extra", ({ rows }) => count(rows.verified)],
    ["Saved, estimated", "extra", ({ rows }) => dollars(rows.saved_usd)],
    ["Learned", "extra", ({ learned_at }) => ago(learned_at)],
  ];
  return card(
    "Versions of the routine",
    null,
    table(columns, history.versions, ({ version }) => version),
  );
}

const pathOf = ({ result }) => taskPath(result.batch, result.id);

function handOver({ hand_over: found }) {
  if (!found) return null;
  const message = revealed(found.message);
  return h(".outcome", h("span.tag", words(found.cause)), h("span", { title: message }, message));
}

const ROW_COLUMNS = [
  ["Task", "name", (row) => rowLink(`#${pathOf(row)}`, `${row.result.batch}/${row.result.id}`)],
  ["Status", "status", ({ result }) => resultBadge(result)],
  ["Hand-over", "wide", handOver],
  ["Steps replayed", "extra", ({ result }) => `${result.replayed_steps} of ${result.steps}`],
  ["Cost", "extra", ({ result }) => dollars(result.cost_usd)],
];

const rowsDone = (shown, { rows, next }) =>
  card(
    `Rows of version ${shown.version}`,
    null,
    replayFigures(shown.rows),
    rows.length ? table(ROW_COLUMNS, rows, pathOf) : h("p.body.muted", "There are none to list."),
    pager(rows.length, next),
  );
