// What surrounds every page: the navigation, and a notice while the controller is unavailable.

import { focusOn, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { needCount } from "../core/inbox-count.js";
import { signOut } from "../core/session.js";
import { otherTheme, switchTheme } from "../core/theme.js";
import { forgetAll } from "../core/typed.js";
import { iconButton, loaded } from "./blocks.js";
import { icon } from "./icons.js";
import { outageBanner } from "./outage.js";
import { showShortcuts } from "./shortcuts.js";
import { voidedNotices } from "./voided-approvals.js";

export const brand = () => [h("img", { src: "console/icon.svg", alt: "" }), h("span", "deskfleet")];

export function shell(app, page) {
  return h(
    ".shell",
    h("button.skip", { onclick: () => focusOn("h1") }, "Skip to the page"),
    sidebar(app, page.section),
    h(
      "main.stack",
      { key: page.path },
      outageBanner(app, page),
      voidedNotices(app),
      loaded(app.fleet, page.view),
    ),
  );
}

function leave() {
  forgetAll();
  signOut();
}

function sidebar(app, section) {
  const fleet = app.fleet.value;
  const place = (name, label, href, number, status) =>
    h(
      "a",
      { href, "aria-current": section === name ? "page" : null },
      icon(name),
      h("span", label),
      number > 0 && h("span.count", { "data-status": status }, count(number)),
    );
  return h(
    "header.sidebar",
    h("a.brand", { href: "#/" }, brand()),
    h(
      "nav.places",
      { "aria-label": "Pages" },
      place("fleet", "Fleet", "#/"),
      place(
        "desktops",
        "Desktops",
        "#/desktops",
        fleet && fleet.tasks.running + fleet.tasks.waiting,
      ),
      place("jobs", "Jobs", "#/jobs"),
      place("batches", "Batches", "#/batches"),
      place("accounts", "Accounts", "#/accounts"),
      place("approvals", "Needs a person", "#/inbox", needCount(fleet), "waiting"),
      fleet && app.may("submit") && place("plus", "New batch", "#/new"),
    ),
    h(
      ".account",
      fleet &&
        h(
          "p",
          { title: `deskfleet ${fleet.version}` },
          h("strong", fleet.project),
          h("small", fleet.roles.join(", ")),
        ),
      iconButton("Keyboard shortcuts", "keyboard", showShortcuts),
      iconButton(`Use the ${otherTheme()} theme`, "theme", switchTheme),
      iconButton("Sign out", "leave", leave),
    ),
  );
}
