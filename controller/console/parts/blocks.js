// The pieces that every page is built of.

import { h } from "../core/dom.js";
import { once } from "../core/presses.js";
import { icon } from "./icons.js";

/** `trail` holds the [name, link] of each page above this one. */
export function heading(title, { trail = [], beside = null, actions = null } = {}) {
  const crumbs = trail.map(([name, href]) => [h("a", { href }, name), icon("right")]);
  // A new page starts a screen reader, and the Tab key, at its heading.
  const mounted = (element) => element.focus({ preventScroll: true });
  return h(
    "header.heading",
    trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, crumbs),
    h(".title", h("h1", { tabindex: -1, mounted }, title), beside),
    h(".actions", actions),
  );
}

export const card = (title, aside, ...body) =>
  h("section.card", { key: title, "aria-label": title }, h("header", h("h2", title), aside), body);

/** If `onclick` gives a promise, the button takes no other press until that has settled. */
export const button = (label, iconName, onclick, props = {}) =>
  h(
    "button.button",
    { type: "button", key: label, onclick: once(onclick), ...props },
    iconName && icon(iconName),
    label,
  );

export const linkButton = (label, iconName, href, props = {}) =>
  h("a.button", { href, ...props }, iconName && icon(iconName), label);

export const iconButton = (label, iconName, onclick, props = {}) =>
  h(
    "button.icon-button",
    { type: "button", "aria-label": label, title: label, onclick, ...props },
    icon(iconName),
  );

export const PRIMARY = { "data-tone": "primary" };
export const DANGER = { "data-tone": "danger" };
/** For a field whose text the browser must not complete or correct. */
export const AS_TYPED = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** `tone` is info, warning or danger. */
export const notice = (tone, text, ...actions) =>
  h(
    ".notice",
    { "data-tone": tone, role: tone === "danger" ? "alert" : "status" },
    icon(tone === "info" ? "info" : "warning"),
    h("p", text),
    actions,
  );

export const nothing = (iconName, title, text, action) =>
  h(".nothing", icon(iconName), h("h2", title), h("p", text), action);

/** `choices` holds [label, link, whether it is the current one]. */
export const tabs = (label, choices) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent }, text)),
  );

export const stat = (label, value, note, props = {}) =>
  h(".stat", props, h("dt", label), h("dd.value", value), h("dd.note", note));

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const field = (label, control, hint) =>
  h(".field", { key: label }, h("label", h("span", label), control), hint && h("small", hint));

export const choice = (props, label, hint) =>
  h("label.choice", { key: props.key }, h("input", props), h("span", label, h("small", hint)));

/** `body(value)` once a watch has a value. A refusal takes its place: it may have been deleted. */
export function loaded(watch, body) {
  if (watch.error && !watch.error.isOutage) return notice("danger", watch.error.message);
  if (watch.value !== undefined) return body(watch.value);
  return h(".loading", { role: "status" }, "Loading…");
}

/** `columns` holds [title, kind, cell(row)]. The first cell's link covers its whole row. */
export function table(columns, rows, keyOf) {
  const cells = (tag, content) =>
    columns.map((column) => h(tag, { "data-kind": column[1] }, content(column)));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        cells("th", ([title]) => title),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          { key: keyOf(row) },
          cells("td", ([, , cell]) => cell(row)),
        ),
      ),
    ),
  );
}

export const rowLink = (href, text) =>
  h("a.row-link", { href, title: text, "data-row": true }, text);
