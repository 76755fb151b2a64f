// Two versions of a job's fields, side by side.

import { changedFields } from "../core/difference.js";
import { h } from "../core/dom.js";
import { revealed } from "../core/format.js";

/** Each version is [title, fields]. Gives nothing if they are the same. */
export function difference(earlier, later, labels = {}) {
  const [[oldTitle, old], [newTitle, now]] = [earlier, later];
  const side = (title, lines, tag) =>
    h(
      "div",
      h("small", title),
      h(
        "pre",
        lines.length
          ? lines.map(({ text, differs }) => h(differs ? tag : "span", `${revealed(text)}\n`))
          : h("span.muted", "Not set"),
      ),
    );
  const shown = ({ name, before, after }) =>
    h(
      "div",
      { key: name },
      h("strong", labels[name] ?? name),
      h(".halves", side(oldTitle, before, "del"), side(newTitle, after, "ins")),
    );
  const fields = changedFields(old, now);
  return fields.length > 0 && h(".stack.difference", fields.map(shown));
}
