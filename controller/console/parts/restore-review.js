// After a restore: what may have changed since the backup, for the operator to decide.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, count, counted, day, words } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { button, card, choice, DANGER, loaded, PRIMARY } from "./blocks.js";
import { ask } from "./dialog.js";
import { pageQuery, pager } from "./pager.js";
import { attempt } from "./toasts.js";

export const isRestored = ({ holds }) => holds.some(({ kind }) => kind === "restored");

/** Gives the view, which asks for nothing until it is first drawn. */
export function restoreReviewCard(app, scope) {
  /** What is ticked and not yet saved: each is a list of `Findings`, and an entry for it. */
  const ticked = new Map();
  let withEnded = false;
  let doubts;

  const tick = (list, entry, label, hint) => {
    const key = JSON.stringify([list, entry]);
    const onchange = ({ target }) => {
      target.checked ? ticked.set(key, [list, entry]) : ticked.delete(key);
      redraw();
    };
    return choice({ key, type: "checkbox", checked: ticked.has(key), onchange }, label, hint);
  };

  async function save() {
    const findings = { done: [], keep_tokens: [], keep_webhooks: [] };
    for (const [list, entry] of ticked.values()) findings[list].push(entry);
    await post("/restore/findings", findings);
    ticked.clear();
    return "Saved.";
  }

  const showEnded = () => {
    withEnded = true;
    doubts.refresh();
  };

  const tasks = ({ tasks, next, ended_before }) => [
    h("h2", "Tick the tasks whose work is already in the application"),
    tasks.length === 0 && h("p.muted", "None is listed."),
    tasks.map(({ project, batch, id, status, reason, acted }) =>
      tick(
        "done",
        { project, batch, ids: [id] },
        `Task ${id} of ${batch}`,
        `${words(reason ?? status)}${acted ? ", and had acted" : ""}. Project ${project}`,
      ),
    ),
    pager(tasks.length, next),
    ended_before > 0 &&
      !withEnded &&
      h(
        ".actions",
        button(`Also list ${counted(ended_before, "task")} that had ended`, null, showEnded),
        h("span.muted", "What had failed or been cancelled may have been retried since."),
      ),
  ];

  const access = ({ tokens, webhooks }) =>
    tokens.length + webhooks.length > 0 && [
      h("h2", "Tick the tokens and webhooks to keep"),
      tokens.map(({ project, name, roles }) =>
        tick(
          "keep_tokens",
          { project, name },
          `Token ${name}`,
          `${words(roles.join(", "))}. Project ${project}`,
        ),
      ),
      webhooks.map(({ id, project, url, unsent }) =>
        tick(
          "keep_webhooks",
          id,
          `Webhook ${url}`,
          `${counted(unsent, "unsent message")}. Project ${project}`,
        ),
      ),
    ];

  const body = (found) =>
    card(
      "In doubt since the backup",
      h("span.muted", `Made on ${day(found.backup_at)} at ${clock(found.backup_at, "medium")}`),
      h(
        ".body.stack",
        h(
          "p",
          "Work that was first submitted after the backup is not listed, and would run as new. ",
          "Submit those files again now: their tasks join this list, and do not start.",
        ),
        tasks(found),
        access(found),
        h(
          ".actions",
          button("Save what is ticked", "check", () => attempt(app, save), {
            disabled: !ticked.size,
          }),
          button("Release the fleet", "play", () => attempt(app, () => release(found)), {
            ...PRIMARY,
            disabled: ticked.size > 0,
          }),
        ),
      ),
    );

  const load = async (last) =>
    isRestored(app.fleet.value) ? get(`/restore?${pageQuery()}&ended=${withEnded}`) : last;
  return () => {
    doubts ??= scope.watch(load, 5000);
    return loaded(doubts, body);
  };
}

/** The server refuses if the queue is no longer the one that was counted here. */
async function release({ queued, tokens, webhooks }) {
  const rest = `${counted(tokens.length, "token")} and ${counted(webhooks.length, "webhook")}`;
  const revoke_rest = tokens.length + webhooks.length > 0;
  const radio = (value, ...text) =>
    choice({ type: "radio", name: "run", value, required: true }, ...text);
  const answer = await ask({
    title: "Release the fleet?",
    body: [
      queued > 0
        ? [
            radio(queued, `Run ${counted(queued, "queued task")}`, "None of them was done."),
            radio(0, "Cancel them", "Each can be retried once somebody has looked."),
          ]
        : h("p", "No task is queued."),
      revoke_rest && h("p", `This deletes what was not kept: ${rest}.`),
    ],
    confirm: "Release",
    tone: revoke_rest ? DANGER : PRIMARY,
  });
  if (!answer) return null;
  const released = await post("/restore/release", { run: Number(answer.run ?? 0), revoke_rest });
  return `Released, with ${count(released.queued)} to run and ${count(released.cancelled)} cancelled.`;
}
