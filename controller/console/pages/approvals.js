// The inbox of tasks that wait for a person, oldest first.

import { asked, linkWith } from "../core/address.js";
import { get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { marksOf } from "../core/moments.js";
import { heading, loaded, nothing } from "../parts/blocks.js";
import { headline, question, questionKey, timeLeft } from "../parts/question.js";
import { mark, storedScreen } from "../parts/screen.js";

export function approvalsPage(app, scope) {
  // A task that was taken over waits too, though it may have asked nothing.
  const running = scope.watch(async () => {
    const isMore = app.fleet.value?.tasks.waiting > app.approvals.value?.length;
    return isMore ? (await get("/running?limit=1000")).results : [];
  }, 2000);

  function inbox(approvals) {
    const chosen = approvals.find((each) => questionKey(each) === asked("open")) ?? approvals[0];
    const asks = ({ batch, id }) =>
      approvals.some((each) => each.batch === batch && each.task === id);
    const held = (running.value ?? []).filter((each) => each.status === "waiting" && !asks(each));
    if (!chosen && !held.length) {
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
      ),
      chosen && opened(app, chosen),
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

function takenOver({ batch, id }) {
  const href = `#${taskPath(batch, id)}/desktop`;
  return h(
    "a",
    { key: href, href, "data-row": true },
    h("strong", id),
    h("small", "Taken over"),
    h("span", batch),
  );
}

function opened(app, approval) {
  const path = taskPath(approval.batch, approval.task);
  const marks = marksOf(approval.action ? [approval.action] : []).map(mark);
  return h(
    "article.card",
    { key: questionKey(approval) },
    h(
      "header",
      h("h2", approval.task, " ", h("span.muted", `of ${approval.batch}`)),
      h("a", { href: `#${path}` }, "Timeline"),
    ),
    question(
      app,
      approval,
      approval.screenshot &&
        storedScreen(path, approval.screenshot, "The screen when it asked", marks),
    ),
  );
}
