// The inbox of tasks that wait for a person, oldest first.

import { get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { marksOf } from "../core/timeline-entries.js";
import { amend, asked, linkWith } from "../core/url-state.js";
import { heading, loaded, nothing, notice } from "../parts/blocks.js";
import {
  decided,
  headline,
  keyToShow,
  question,
  questionKey,
  timeLeft,
} from "../parts/question.js";
import { overlayOf, storedScreen } from "../parts/screen.js";
import { whoHolds } from "../parts/takeover.js";

export function inboxPage(app, scope) {
  // A task that was taken over waits too, though it may have asked nothing.
  const running = scope.watch(async () => {
    const isMore = app.fleet.value?.tasks.waiting > app.approvals.value?.length;
    return isMore ? (await get("/running?limit=1000")).results : [];
  }, 2000);

  const waitingAs = (key) => app.approvals.value?.find((each) => questionKey(each) === key);
  const gone = scope.watch(async (known) => {
    const key = asked("open");
    if (!key || waitingAs(key) || (known?.key === key && known.approval?.decision)) return known;
    return { key, approval: await lookUp(key) };
  }, 500);

  function inPlaceOf(key) {
    if (gone.value?.key !== key) return h(".loading", { role: "status" }, "Loading…");
    const { approval } = gone.value;
    if (!approval) return notice("warning", "This link names no question of this project.");
    return approval.decision && article(approval, decided(approval));
  }

  function inbox(approvals) {
    // The address keeps the choice, so that no other question slips into its place.
    const key = keyToShow(asked("open"), approvals) ?? "";
    if (key !== asked("open")) amend({ open: key });
    const chosen = waitingAs(key);
    const asks = ({ batch, id }) =>
      approvals.some((each) => each.batch === batch && each.task === id);
    const held = (running.value ?? []).filter((each) => each.holder && !asks(each));
    if (!key && !held.length) {
      return nothing(
        "approvals",
        "Nobody is waiting for you",
        "A task stops here before it sends, pays or deletes, or when it needs something that only a person has.",
      );
    }
    return h(
      ".inbox",
      h(
        "nav.card",
        { "aria-label": "Waiting tasks" },
        approvals.map((each) => entry(each, each === chosen)),
        held.map(takenOver),
        !approvals.length && !held.length && h("p.body.muted", "Nobody is waiting for you."),
      ),
      chosen ? opened(app, chosen) : key && inPlaceOf(key),
    );
  }

  const view = () => [
    heading("Approvals", {
      beside:
        app.approvals.value?.length > 0 &&
        h(
          "span.muted",
          `${count(app.approvals.value.length)} waiting. Silence counts as a denial.`,
        ),
    }),
    loaded(app.approvals, inbox),
  ];
  return { title: "Approvals", section: "approvals", view };
}

async function lookUp(key) {
  try {
    const [batch, task] = JSON.parse(key);
    const { attempts } = await get(`${taskPath(batch, task)}/record`);
    return attempts.flatMap(({ approvals }) => approvals).find((each) => questionKey(each) === key);
  } catch (error) {
    if (error.isOutage) throw error;
    return null;
  }
}

function entry(approval, isChosen) {
  const key = questionKey(approval);
  return h(
    "a",
    { key, href: linkWith({ open: key }), "aria-current": isChosen, "data-row": true },
    h("strong", approval.task),
    h("small", timeLeft(approval)),
    h("span", headline(approval).slice(0, 200)),
  );
}

function takenOver({ batch, id, holder }) {
  const path = taskPath(batch, id);
  const href = `#${path}/desktop`;
  return h(
    "a",
    { key: href, href, "data-row": true },
    h("strong", id),
    h("small", whoHolds(path, holder)),
    h("span", batch),
  );
}

function opened(app, approval) {
  const { batch, task, action, screenshot } = approval;
  const marks = overlayOf(marksOf([action]));
  const screen =
    screenshot &&
    storedScreen(taskPath(batch, task), screenshot, "The screen when it asked", marks);
  return article(approval, question(app, approval, screen));
}

const article = (approval, body) =>
  h(
    "article.card",
    { key: questionKey(approval) },
    h(
      "header",
      h("h2", approval.task, " ", h("span.muted", `of ${approval.batch}`)),
      h("a", { href: `#${taskPath(approval.batch, approval.task)}` }, "Timeline"),
    ),
    body,
  );
