// Starts work: a sheet or a task file, or one task. What would run is shown before anything does.

import { draftOf } from "../core/draft.js";
import { asked } from "../core/url-state.js";
import { heading, nothing, tabs } from "../parts/blocks.js";
import { clearButton, openComposer } from "../parts/composer.js";

export function newPage(app, scope) {
  const composers = {};
  function view() {
    if (!app.may("submit")) {
      return [
        heading("New batch"),
        nothing("info", "This token cannot start tasks", "That needs the role submit."),
      ];
    }
    const kind = asked("kind") === "task" ? "task" : "sheet";
    const draft = draftOf(app, kind);
    composers[kind] ??= openComposer(app, scope, draft);
    const kinds = [
      ["From a sheet", "#/new", kind === "sheet"],
      ["One task", "#/new?kind=task", kind === "task"],
    ];
    return [
      heading("New batch", { actions: [clearButton(draft), tabs("Kind", kinds)] }),
      composers[kind](),
    ];
  }
  return { title: "New batch", section: "plus", view };
}
