// The form that fills in a draft.

import { h } from "../core/dom.js";
import { size } from "../core/format.js";
import { field } from "./blocks.js";
import { icon } from "./icons.js";
import { toast } from "./toasts.js";

const ENDINGS = ".csv,.tsv,.tab,.txt,.xlsx,.xlsm,.yaml,.yml,.json,.jsonl,.ndjson";
const FIELDS_EXAMPLE = "max_steps: 20\napprove_when: [Pay, Delete]\ncollect: [Downloads/*.pdf]";
const FLAGS = {
  "--template": "“Instruction”",
  "--defaults FILE": "one in “Other fields”",
  "--set": "“Values for every row”",
  "--done-before skip": "“Skip them”",
  "--done-before run": "“Run them again”",
  "--id-column": "“Id column”",
  "--sheet": "“Worksheet”",
  "--encoding": "“Encoding”",
  "--numbers exact or --numbers shown": "“Rounded numbers”, under “More options”",
  "--keep-row": "“Rows to keep”, under “More options”:",
};

/** The readers' messages name the command line's flags, which here are fields. */
export const inFormWords = (message) =>
  message.replace(new RegExp(Object.keys(FLAGS).join("|"), "g"), (flag) => FLAGS[flag]);

export function draftForm(draft, jobs) {
  const { isSingle, isSheet, columns, job } = draft;
  const control = (tag, name, props, ...children) => {
    const oninput = ({ target }) => draft.set(name, target.value);
    // Set once: the user's typing is the source from then on.
    const mounted = (element) => (element.value = draft.fields[name] ?? "");
    return h(tag, { name, oninput, mounted, autocomplete: "off", ...props }, children);
  };
  const code = { spellcheck: "false", autocapitalize: "off" };
  const option = (value) => h("option", { key: value, value }, value);
  const example = isSingle
    ? "Download last month's statement."
    : "Add the supplier {name}, with postcode {postcode}.";
  return h(
    ".card.body.stack",
    !isSingle && chooser(draft),
    isSheet && (jobs.length > 0 || job) && jobChoice(draft, jobs),
    (isSingle || (isSheet && !job)) &&
      field(
        "Instruction",
        control("textarea", "instruction", { rows: 4, placeholder: example }),
        isSheet &&
          (columns.length ? columnButtons(draft) : "{column} stands for each row's value."),
      ),
    !job && [
      field(
        "Start page",
        control("input", "start_url", {
          ...code,
          placeholder: "https://erp.example.com/suppliers/new",
        }),
      ),
      field(
        "Allowed hosts",
        control("input", "allow_hosts", { ...code, placeholder: "erp.example.com, *.example.net" }),
        "Left empty, a task with a start page reaches only that page's host. For every public host, write: public",
      ),
    ],
    isSheet &&
      field(
        "Values for every row",
        control("textarea.code", "set", { ...code, rows: 1, placeholder: "month=2027-01" }),
        "One name=value a line. Each fills a placeholder, as a column does.",
      ),
    h(
      ".pair",
      field("Batch name", control("input", "name", { placeholder: draft.preview?.name })),
      field(
        "Budget in dollars",
        control("input", "max_cost_usd", {
          type: "number",
          min: 0,
          step: "any",
          placeholder: "No limit",
        }),
      ),
    ),
    h(
      "details",
      h("summary", "More options"),
      h(
        ".stack",
        !job &&
          field(
            "Other fields",
            control("textarea.code", "defaults", { ...code, rows: 4, placeholder: FIELDS_EXAMPLE }),
            "Any of a task's or a job's fields, as YAML: a check, secrets, a job's name and key.",
          ),
        !isSingle &&
          h(
            ".pair",
            isSheet &&
              !job &&
              field(
                "Id column",
                control(
                  "select",
                  "id_column",
                  {},
                  h("option", { value: "" }, "id, or the position"),
                  columns.map(option),
                ),
              ),
            field(
              "Most tasks at once",
              control("input", "max_running", { type: "number", min: 1, placeholder: "No limit" }),
            ),
            isSheet &&
              field(
                "Worksheet",
                control("input", "sheet", { placeholder: "Found by its columns" }),
              ),
            field("Encoding", control("input", "encoding", { ...code, placeholder: "utf-8" })),
            isSheet &&
              field(
                "Rounded numbers",
                control(
                  "select",
                  "numbers",
                  { key: draft.choices },
                  h("option", { value: "" }, "Ask me"),
                  h("option", { value: "shown" }, "As shown: 23.49"),
                  h("option", { value: "exact" }, "Exact: 23.48825"),
                ),
              ),
            isSheet &&
              field(
                "Rows to keep",
                control("input", "keep_rows", {
                  key: draft.choices,
                  placeholder: "That only look like totals: 7, 32",
                }),
              ),
          ),
      ),
    ),
  );
}

function jobChoice(draft, jobs) {
  const names = new Set(["", ...jobs.map(({ name }) => name), draft.job ?? ""]);
  const option = (value) =>
    h(
      "option",
      { key: value, value, selected: value === (draft.job ?? "") },
      value || "None: write the instruction here",
    );
  const onchange = ({ target }) => draft.set("job", target.value);
  return field("Stored job", h("select", { onchange }, [...names].map(option)));
}

function chooser(draft) {
  const { file } = draft;
  const onchange = async ({ target }) => {
    if (target.files.length)
      await draft.choose(target.files[0]).catch((error) => toast(error.message, true));
    // So that choosing the same file after an edit reads it again.
    target.value = "";
  };
  // The input covers the whole box, which makes it the target of a drop too.
  return h(
    "label.chooser",
    { "data-filled": Boolean(file) },
    h("input", {
      type: "file",
      accept: ENDINGS,
      "aria-label": "Sheet or task file",
      title: "",
      onchange,
    }),
    icon(file ? "file" : "upload"),
    h("strong", file?.name ?? "Choose a sheet, or drop it here"),
    h(
      "small",
      file ? `${size(file.size)} · choose another` : "CSV, TSV or xlsx; or tasks in YAML or JSON",
    ),
  );
}

function columnButtons(draft) {
  const insert = (column) => () => {
    const box = /** @type {HTMLTextAreaElement} */ (document.querySelector("[name=instruction]"));
    box.setRangeText(`{${column}}`, box.selectionStart, box.selectionEnd, "end");
    box.focus();
    draft.set("instruction", box.value);
  };
  const each = (column) =>
    h("button.tag", { type: "button", onclick: insert(column) }, `{${column}}`);
  return h("span.columns", "Insert", draft.columns.map(each));
}
