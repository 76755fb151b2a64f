// Makes the body of a request of a draft. Each function throws for a field that it cannot read.

import { checkedBy, formOf } from "./job-form.js";
import { dollarsIn, wholeNumberIn } from "./numbers.js";

export const LIMITS = ["max_cost_usd", "max_running"];

const trimmed = (fields) => (name) => fields[name]?.trim() || undefined;

/** What it takes to read the file. */
export function fileOf({ fields, file, isSheet }, base64) {
  const text = trimmed(fields);
  const sheet = isSheet ? text("sheet") : undefined;
  return { file_name: file.name, base64, encoding: text("encoding"), sheet };
}

/** All but the batch's limits, which change nothing that a preview shows. */
export function requestOf(draft, base64) {
  const { fields, madeUpName, storedJob } = draft;
  const text = trimmed(fields);
  const shared = { name: text("name"), done_before: text("done_before") };
  if (draft.isSheet) {
    return {
      ...shared,
      ...fileOf(draft, base64),
      ...(storedJob ? { job: storedJob } : editOf(draft)),
      numbers: text("numbers"),
      // What is no number goes as it is, so that the refusal names it.
      keep_rows: text("keep_rows")
        ?.match(/[^\s,]+/g)
        ?.map((word) => Number(word) || word),
      set: values(text("set")),
    };
  }
  const defaults = {
    defaults: text("other") && fields.other,
    start_url: text("start_url"),
    allow_hosts: text("allow_hosts")?.match(/[^\s,]+/g),
  };
  if (draft.kind !== "task") return { ...shared, ...defaults, ...fileOf(draft, base64) };
  // In a batch that the user names, its position would be the id of an earlier task.
  const task = { id: shared.name && madeUpName, instruction: text("instruction") };
  const bytes = new TextEncoder().encode(JSON.stringify(task));
  const encoded = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return { ...shared, ...defaults, file_name: `${madeUpName}.json`, base64: encoded };
}

/** The job as it is typed, and the version that this started from. */
export function editOf({ fields, base, kind }) {
  const form = formOf(fields);
  if ((kind === "job" || form.key?.trim()) && !form.job?.trim()) {
    throw new Error("Give the job a name, under “Job name”.");
  }
  const isFilled = (...names) => names.every(trimmed(fields));
  const isWhole = { list: isFilled("list_url", "list_cells"), command: isFilled("check") };
  if (isWhole[checkedBy(fields)] === false) {
    throw new Error("Fill in the fields under “How a row is checked”, or choose “Not checked”.");
  }
  return { form, if_version: base?.version ?? 0 };
}

/** A trial's batch keeps the limits that it has by now, but for one that is typed anew. */
export function limitsOf({ fields, trial, preview }) {
  const own = trial && trial.batch === (preview?.name ?? trial.batch) ? trial.limits : {};
  const typed = (name) => (fields[name] === own[name] ? "" : fields[name]);
  return {
    max_cost_usd: dollarsIn(typed("max_cost_usd"), "Budget in dollars"),
    max_running: wholeNumberIn(typed("max_running"), "Most tasks at once"),
  };
}

function values(text = "") {
  const found = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [name, value] = line.split(/=(.*)/s).map((part) => part.trim());
    if (!name || value === undefined) throw new Error(`Write “${line}” as name=value.`);
    if (found.has(name)) throw new Error(`“Values for every row” has ${name} twice.`);
    found.set(name, value);
  }
  return Object.fromEntries(found);
}
