// Defining an account, and deleting one.

import { accountPath, get, put, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { AS_TYPED, button, choice, DANGER, field, iconButton } from "./blocks.js";
import { ask } from "./dialog.js";

const asLine = (secrets) =>
  Object.entries(secrets)
    .map(([name, source]) => (name === source ? name : `${name}=${source}`))
    .join(", ");

function secretsIn(line) {
  const pairs = line
    .replace(/\s*=\s*/g, "=")
    .split(/[\s,]+/)
    .filter(Boolean);
  return Object.fromEntries(
    pairs.map((pair) => pair.split(/=(.*)/)).map(([name, source = name]) => [name, source]),
  );
}

/** With no `account`, a new one. */
export async function defineAccount(account) {
  const { logins = [], at_once, share = true } = account?.definition ?? {};
  const rows = new Map(logins.entries());
  let made = rows.size;
  const changing = (change) => () => {
    change();
    redraw();
  };
  const addRow = changing(() => rows.set(made++, { name: "", secrets: {} }));

  function row([key, { name, secrets }]) {
    const input = (part, props) => h("input", { ...AS_TYPED, name: `${part} ${key}`, ...props });
    const mounted = (element) => name || element.focus();
    return h(
      ".login-fields",
      { key },
      field("User name", input("user", { value: name, required: true, mounted })),
      field(
        "Secrets",
        input("secrets", { value: asLine(secrets), placeholder: "PASSWORD=ANN_PASSWORD" }),
      ),
      iconButton(
        "Remove this login",
        "cross",
        changing(() => rows.delete(key)),
      ),
    );
  }

  async function perform(fields) {
    const name = account?.name ?? fields.name.trim();
    const isTaken = (other) => other.name === name && other.definition;
    if (!account && (await get("/accounts")).some(isTaken)) {
      throw new Error(`The account ${name} is already defined. Use its Edit button.`);
    }
    return put(accountPath(name), {
      logins: [...rows.keys()].map((key) => ({
        name: fields[`user ${key}`].trim(),
        secrets: secretsIn(fields[`secrets ${key}`]),
      })),
      at_once: fields.at_once ? Number(fields.at_once) : null,
      share: Boolean(fields.share),
    });
  }

  const saved = await ask(() => ({
    title: account ? `Edit ${account.name}` : "Define an account",
    body: [
      !account &&
        field(
          "Name",
          h("input", { ...AS_TYPED, name: "name", required: true, pattern: ".*\\S.*" }),
          "Tasks give it as their account.",
        ),
      [...rows].map(row),
      h(
        ".field",
        h(".actions", button("Add a login", "plus", addRow)),
        h(
          "small",
          rows.size
            ? "Secrets are names, never values: the one that tasks write, then the project's. A login that is renamed or removed loses its session."
            : "With none, there is one login, which uses the task's own secrets.",
        ),
      ),
      field(
        "Most tasks at once for each login",
        h("input", {
          name: "at_once",
          type: "number",
          min: 1,
          value: at_once,
          placeholder: "No limit",
        }),
        "1 for an application that allows a user one session.",
      ),
      choice(
        { type: "checkbox", name: "share", checked: share },
        "Tasks share a login's session",
        "Otherwise each task that runs at once has its own.",
      ),
    ],
    confirm: "Save",
    perform,
  }));
  return saved && `Saved ${saved.name}.`;
}

export async function deleteAccount({ name }) {
  const done = await ask({
    title: `Delete the account ${name}?`,
    body: h("p", "Its definition, sessions, counts and holds go. Secrets and tasks' records stay."),
    confirm: "Delete for good",
    tone: DANGER,
    perform: () => remove(accountPath(name)),
  });
  if (!done) return null;
  location.replace("#/accounts");
  return `Deleted ${name}.`;
}
