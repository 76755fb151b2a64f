// Puts the labels of the console's forms in place of the API's field names.

const LABELS = {
  account: "Account",
  allow_hosts: "Allowed hosts",
  at_once: "Most tasks at once for each login",
  check: "How a row is checked",
  code: "Code",
  defaults: "Other fields",
  encoding: "Encoding",
  id_column: "Id column",
  instruction: "Instruction",
  job: "Job",
  keep_rows: "Rows to keep",
  key: "Key",
  label: "Label",
  labels: "Label",
  list: "Only the items of a list",
  logins: "Logins",
  max_cost_usd: "Budget in dollars",
  max_running: "Most tasks at once",
  name: "Name",
  note: "Note",
  outcomes: "Ways to be turned down",
  set: "Values for every row",
  sheet: "Worksheet",
  start_url: "Start page",
  template: "Instruction",
};
// The API writes `where: field.position: what is wrong`. Any other field is one typed as YAML.
const FIELD = new RegExp(
  `(?<=^|: )(${Object.keys(LABELS).join("|")})((?:\\.[^.:\\s]+)*): (?:(?:Input|String|List) (?=should))?`,
  "gm",
);

export const withLabels = (message) =>
  message.replace(FIELD, (_, name, within) => {
    const parts = within.split(".").slice(1);
    const places = parts.map((part) =>
      /^\d+$/.test(part) ? `, number ${Number(part) + 1}` : `, ${part}`,
    );
    return `“${LABELS[name]}”${places.join("")}: `;
  });
