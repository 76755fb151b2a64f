// All that needs a person, in one list, beside the one item that is open.

import { get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, revealed, sum } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { address, amend, asked, linkWith } from "../core/url-state.js";
import { heading, linkButton, loaded, nothing, notice, tabs } from "../parts/blocks.js";
import { rescueFocus } from "../parts/deciding.js";
import { itemsOf, NEEDS, openItem } from "../parts/inbox-items.js";
import { pageQuery, pager } from "../parts/pager.js";
import { whoHolds } from "../parts/takeover.js";

const TITLE = "Needs a person";
const ROW_NEEDS = ["in_doubt", "rejected"];

const filter = () => JSON.stringify(["need", "batch", "after"].map(asked));

export function inboxPage(app, scope) {
  const { path } = address();
  /** `{key, item}`, with the list's last `entry` for it, and that entry's `place` and `version`. */
  let open;

  const list = scope.watch(async () => ({ asOf: filter(), ...(await loadList()) }), 2000);
  const listed = (key) => list.value?.items.find((each) => each.key === key);

  const evidence = scope.watch(async (known) => {
    const { key, item } = open ?? {};
    const found = await item?.load(known?.item === item ? known.found : undefined, listed(key));
    return { item, found };
  }, 2000);

  // A task that was taken over waits too, though it may have asked nothing.
  const takenOver = scope.watch(async () => {
    const { tasks, inbox } = app.fleet.value ?? {};
    if (!(tasks?.waiting > inbox?.questions)) return [];
    return (await get("/running?limit=1000")).results.filter(({ holder }) => holder);
  }, 3000);

  /** Only something done in this tab moves on, so that no item slips under the pointer. */
  function moveOnFrom(key) {
    const { items } = list.value;
    const place = items.findIndex((each) => each.key === key);
    if (place >= 0) items.splice(place, 1);
    if (asked("open") === key) {
      amend({ open: (items[place < 0 ? open.place : place] ?? items[0])?.key });
    }
    redraw();
  }

  function choose(items) {
    const key = asked("open") || items[0]?.key;
    // The address changes a moment before the page does.
    if (key && !asked("open") && address().path === path) amend({ open: key });
    const entry = listed(key);
    const version = entry ? (entry.standing?.cursor ?? "listed") : "unlisted";
    if (key !== open?.key) {
      open = key && { key, item: openItem(app, key, () => moveOnFrom(key)) };
      evidence.error = undefined;
    }
    if (open && open.version !== version) {
      open.version = version;
      evidence.refresh();
    }
    if (entry) Object.assign(open, { entry, place: items.indexOf(entry), asOf: filter() });
    // What is open keeps its place in the list, after it has been settled too.
    const isGone = !entry && open?.asOf === filter();
    return isGone ? items.toSpliced(open.place, 0, { ...open.entry, when: () => "Closed" }) : items;
  }

  function article({ key, item }) {
    if (!item) return notice("warning", "This link names nothing that needs a person.");
    const { title, of, link } = item;
    const { error, value } = evidence;
    const found = value?.item === item ? value.found : undefined;
    return h(
      "article.card",
      { key, mounted: rescueFocus },
      h(
        "header",
        h("h2", { tabindex: -1 }, title, " ", h("span.muted", of)),
        h("a", { href: link[1] }, link[0]),
      ),
      error && !error.isOutage
        ? h(".question", notice("warning", error.message))
        : loaded({ value: found }, () => item.view(found, listed(key))),
    );
  }

  function inbox({ items, page }) {
    const shown = choose(items);
    const asks = ({ batch, id }) =>
      items.some(({ approval }) => approval?.batch === batch && approval.task === id);
    const isFiltered = asked("need") || asked("batch") || asked("after");
    const held = isFiltered ? [] : (takenOver.value ?? []).filter((each) => !asks(each));
    if (!open && !held.length) return empty(isFiltered);
    return h(
      ".inbox",
      h(
        ".card",
        h(
          "nav.items",
          { "aria-label": TITLE },
          shown.map((each) => entry(each, linkWith({ open: each.key }), each.key === open?.key)),
          held.map(heldDesktop),
          !shown.length && !held.length && h("p.body.muted", "Nothing is listed."),
        ),
        page && pager(page.shown, page.next, page.total),
      ),
      open && article(open),
    );
  }

  function view() {
    const isCurrent = list.value?.asOf === filter();
    return [
      heading(TITLE, {
        beside: asked("batch") && batchFilter(),
        actions: needTabs(list.value?.counts),
      }),
      loaded(isCurrent ? list : { error: list.error }, inbox),
    ];
  }
  return { title: TITLE, section: "approvals", view };
}

async function loadList() {
  const [need, batch, isLaterPage] = ["need", "batch", "after"].map(asked);
  const query = pageQuery();
  if (ROW_NEEDS.includes(need)) query.set("need", need);
  if (batch) query.set("batch", batch);
  const hasRows = !need || ROW_NEEDS.includes(need);
  if (!hasRows) query.set("limit", "1");
  const inbox = await get(`/inbox?${query}`);
  const isWanted = (item) =>
    (!need || item.need === need) && (ROW_NEEDS.includes(item.need) || !(batch || isLaterPage));
  const { counts, groups, rows, next } = inbox;
  const totals = batch
    ? groups.map((group) => group.count)
    : ROW_NEEDS.filter((each) => !need || each === need).map((each) => counts[each]);
  const page = hasRows && { shown: rows.length, next, total: sum(totals) };
  return { items: itemsOf(inbox).filter(isWanted), counts, page };
}

const filtered = (changes) => linkWith({ ...changes, open: null, after: null });

function needTabs(counts) {
  const tab = (need, label, number) => [
    [label, number > 0 && [" ", h("span.muted", count(number))]],
    filtered({ need, batch: null }),
    asked("need") === need && !asked("batch"),
  ];
  return tabs("Kind", [
    tab("", "All", sum(Object.values(counts ?? {}))),
    ...Object.entries(NEEDS).map(([need, label]) => tab(need, label, counts?.[need])),
  ]);
}

const batchFilter = () =>
  h(
    "span.muted",
    `In ${asked("batch")}. `,
    h("a", { href: filtered({ batch: null }) }, "Show every batch"),
  );

const empty = (isFiltered) =>
  isFiltered
    ? nothing(
        "approvals",
        "None here",
        "Nothing of this kind waits.",
        linkButton("Show all", null, "#/inbox"),
      )
    : nothing(
        "approvals",
        "Nobody is waiting for you",
        "Approvals, questions, sign-ins, holds and routines come here, and so do rows that are in doubt or were rejected.",
      );

const entry = ({ need, tag, title, when, text }, href, isOpen) =>
  h(
    "a",
    { key: href, href, "aria-current": isOpen, "data-row": true },
    h("strong", title),
    h("small", when()),
    h(
      "span",
      h("span.tag", { "data-status": need === "questions" ? "waiting" : null }, tag),
      " ",
      revealed(text.slice(0, 200)),
    ),
  );

function heldDesktop({ batch, id, holder }) {
  const path = taskPath(batch, id);
  const when = () => whoHolds(path, holder);
  return entry(
    { need: null, tag: "Taken over", title: id, when, text: batch },
    `#${path}/desktop`,
    false,
  );
}
