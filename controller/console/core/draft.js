// A batch that is being written. It outlives its page, so that a trial can be followed by the rest.

import { post, Refusal } from "./api.js";
import { redraw } from "./redraw.js";

const PAUSE_MS = 350;
const LARGEST_MIB = 32;
const KEEP_THE_ROWS = ["name", "max_cost_usd", "max_running"];
const IN_A_JOB = ["instruction", "defaults", "start_url", "allow_hosts", "id_column"];
const SHEET = /\.(csv|tsv|tab|txt|xlsx|xlsm)$/i;

export class Draft {
  fields = {};
  file = null;
  /** How many files have been chosen. It keys the controls that start afresh with each. */
  choices = 0;
  columns = [];
  preview = null;
  problem = null;
  /** Whether `preview` and `problem` are of the fields as they now stand. */
  isCurrent = true;
  #timer;
  #edits = 0;
  #checking = Promise.resolve();

  constructor(isSingle) {
    this.isSingle = isSingle;
    this.#nameAfresh();
  }

  get isSheet() {
    return !this.isSingle && SHEET.test(this.file?.name ?? ".csv");
  }

  /** The stored job, which stands for the instruction and the fields that go with it. */
  get job() {
    return (this.isSheet && this.fields.job) || undefined;
  }

  set(name, value) {
    // That answer is about certain rows, and must not pass to others unasked.
    if (!KEEP_THE_ROWS.includes(name)) delete this.fields.done_before;
    this.fields[name] = value;
    this.#changed();
  }

  async choose(file) {
    const tooLarge = file.size > LARGEST_MIB * 2 ** 20;
    this.file = { name: file.name, size: file.size, base64: tooLarge ? null : await base64(file) };
    this.columns = [];
    // These were said of the other file's rows.
    delete this.fields.numbers;
    delete this.fields.keep_rows;
    delete this.fields.done_before;
    this.choices++;
    this.preview = null;
    this.#changed();
  }

  request() {
    const text = (name) =>
      (!(this.job && IN_A_JOB.includes(name)) && this.fields[name]?.trim()) || undefined;
    const number = (name) => text(name) && Number(text(name));
    const shared = {
      name: text("name"),
      defaults: text("defaults") && this.fields.defaults,
      start_url: text("start_url"),
      allow_hosts: text("allow_hosts")
        ?.split(/[\s,]+/)
        .filter(Boolean),
      max_cost_usd: number("max_cost_usd"),
    };
    if (this.isSingle) {
      // In a batch that the user names, its position would be the id of an earlier task.
      const fields = { id: shared.name && this.madeUpName, instruction: text("instruction") };
      const task = new TextEncoder().encode(JSON.stringify(fields));
      return { ...shared, file_name: `${this.madeUpName}.json`, base64: encode(task) };
    }
    return {
      ...shared,
      ...(this.isSheet && { template: text("instruction") }),
      ...(this.isSheet && { id_column: text("id_column"), sheet: text("sheet") }),
      ...(this.isSheet && { numbers: text("numbers"), keep_rows: rowNumbers(text("keep_rows")) }),
      ...(this.isSheet && { job: this.job, set: values(text("set")) }),
      done_before: text("done_before"),
      file_name: this.file.name,
      base64: this.file.base64,
      encoding: text("encoding"),
      max_running: number("max_running"),
    };
  }

  #nameAfresh() {
    const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
    this.madeUpName = `task-${stamp}`;
  }

  #changed() {
    const edit = ++this.#edits;
    this.isCurrent = false;
    clearTimeout(this.#timer);
    // One check at a time: a large sheet takes longer to read than a word takes to type.
    const check = () => (this.#checking = this.#checking.then(() => this.#check(edit)));
    this.#timer = setTimeout(check, PAUSE_MS);
    redraw();
  }

  /** After a single task has started, the next one must not meet it in the same batch. */
  renew() {
    this.#nameAfresh();
    this.#changed();
  }

  async #check(edit) {
    if (edit !== this.#edits) return;
    const found = { preview: null, problem: null, isCurrent: true };
    try {
      found.preview = await this.#read();
    } catch (error) {
      found.problem = error.message;
    }
    if (edit === this.#edits) Object.assign(this, found);
    redraw();
  }

  async #read() {
    const hasInstruction = Boolean(this.fields.instruction?.trim());
    if (this.isSingle ? !hasInstruction : !this.file) return null;
    if (this.file?.base64 === null) {
      throw new Refusal(413, `The file is over ${LARGEST_MIB} MiB. Send it with deskfleet submit.`);
    }
    const request = this.request();
    if (this.isSheet && !this.job) {
      if (!this.columns.length || !hasInstruction) {
        this.columns = await post("/sheets/columns", request);
      }
      if (!hasInstruction && !request.defaults) return null;
    }
    const preview = await post("/sheets/preview", request);
    // The instruction settles which row is the header.
    if (this.isSheet) this.columns = Object.keys(preview.tasks[0]?.row ?? {});
    return preview;
  }
}

// What is no number goes as it is, so that the refusal names it.
const rowNumbers = (text) => text?.match(/[^\s,]+/g)?.map((word) => Number(word) || word);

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

const base64 = async (file) => encode(new Uint8Array(await file.arrayBuffer()));

function encode(bytes) {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 0x8000) {
    binary += String.fromCharCode(...bytes.subarray(at, at + 0x8000));
  }
  return btoa(binary);
}
