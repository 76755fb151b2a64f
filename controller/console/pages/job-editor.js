// Writes a new job, or edits a stored one, with a sheet at hand to try it on.

import { get, jobPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { draftOf } from "../core/draft.js";
import { go } from "../core/url-state.js";
import { button, heading, loaded, nothing } from "../parts/blocks.js";
import { clearButton, openComposer } from "../parts/composer.js";
import { attempt } from "../parts/toasts.js";

export function jobEditorPage(app, scope, name = "") {
  const title = name ? `Edit ${name}` : "New job";
  const trail = [["Jobs", "#/jobs"], name && [name, `#${jobPath(name)}`]].filter(Boolean);
  let body;

  function open(draft) {
    const composer = openComposer(app, scope, draft);
    if (!name) return composer;
    const stored = scope.watch(async (known) => {
      const newest = await get(`${jobPath(name)}/form`);
      draft.meet(newest, { mayTake: !known });
      return newest;
    }, 30_000);
    return () => loaded(stored, composer);
  }

  async function save(draft) {
    const saved = await draft.save();
    // With a sheet at hand, there is more to do here.
    if (!draft.file) {
      draft.clear();
      go(`#${jobPath(saved.name)}${name && "?tab=definition"}`);
    }
    return saved.is_new_version ? `Saved version ${saved.version}.` : "Nothing has changed.";
  }

  function view() {
    if (!app.may("submit")) {
      return [
        heading(title, { trail }),
        nothing("info", "This token cannot change jobs", "That needs the role submit."),
      ];
    }
    const draft = draftOf(app, "job", name);
    body ??= open(draft);
    const disabled = draft.isSending || Boolean(name && !draft.base);
    const saving = button("Save", "check", () => attempt(app, () => save(draft)), {
      disabled,
    });
    const { base } = draft;
    const state =
      base && `${draft.isEdited ? "Unsaved changes to" : "Saved as"} version ${base.version}`;
    const beside = base && h("a.muted", { href: `#${jobPath(base.form.job.trim())}` }, state);
    return [heading(title, { trail, beside, actions: [clearButton(draft), saving] }), body()];
  }
  return { title, section: "jobs", view };
}
