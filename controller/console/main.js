// Starts the console: signs in, opens the page that the address names, and draws it.

import { get } from "./core/api.js";
import { draw } from "./core/dom.js";
import { count } from "./core/format.js";
import { needCount } from "./core/inbox-count.js";
import { Scope } from "./core/polling.js";
import { ignoreRepeats } from "./core/presses.js";
import { drawWith, redraw } from "./core/redraw.js";
import { signInFromLink, token } from "./core/session.js";
import { applyTheme } from "./core/theme.js";
import { address } from "./core/url-state.js";
import { openPage } from "./pages/routes.js";
import { signInPage } from "./pages/sign-in.js";
import { shell } from "./parts/app-shell.js";
import { notice } from "./parts/blocks.js";
import { closeDialog, dialog } from "./parts/dialog.js";
import { pressShortcut } from "./parts/shortcuts.js";
import { toasts } from "./parts/toasts.js";

let app = null;
let page = null;
let whySignedOut;

/** What every page shares, for as long as one token is in use. */
function openApp() {
  const scope = new Scope();
  // The tab's title counts what needs a person, which is of most use while the tab is hidden.
  const fleet = scope.watch(() => get("/fleet"), 2000, { hiddenMs: 6000, lateMs: 5000 });
  const may = (role) => fleet.value.roles.some((held) => held === role || held === "admin");
  const isOperator = () => fleet.value.project === "default" && may("admin");
  const refresh = () => Promise.all([scope.refresh(), page?.scope.refresh()]);
  return { scope, fleet, may, isOperator, refresh, memory: {} };
}

function changeSession(event) {
  whySignedOut = event?.detail.why;
  app?.scope.close();
  page?.scope.close();
  closeDialog();
  app = token() ? openApp() : null;
  page = null;
  navigate();
}

function navigate() {
  const { path } = address();
  if (page?.path === path) {
    page.scope.refresh();
  } else if (app) {
    page?.scope.close();
    closeDialog();
    const scope = new Scope();
    const opened = openPage(path, app, scope);
    page = { path, scope, ...opened, view: orFailure(opened.view) };
    scrollTo(0, 0);
  }
  redraw();
}

/** A page that cannot be drawn must not stay as it last was, and look live. */
const orFailure = (view) => (fleet) => {
  try {
    return view(fleet);
  } catch (error) {
    reportError(error);
    return notice("danger", `The console cannot show this page: ${error.message}`);
  }
};

drawWith(() => {
  const waiting = needCount(app?.fleet.value);
  document.title = `${waiting ? `(${count(waiting)}) ` : ""}${page?.title ?? "Sign in"} · deskfleet`;
  draw(document.body, [app ? shell(app, page) : signInPage(whySignedOut), dialog(), toasts()]);
});

addEventListener("session", changeSession);
addEventListener("hashchange", () => signInFromLink() || navigate());
addEventListener("keydown", (event) => app && pressShortcut(event, page.keys));
document.addEventListener("visibilitychange", () => document.hidden || app?.refresh());
ignoreRepeats();
applyTheme();
if (!signInFromLink()) changeSession();
