// A job or a batch that is being written, with its file, its preview and its trial.
//
// It outlasts its page and a reload. What it starts or saves names the version and the rows that
// were shown, so the controller refuses it if they have changed.

import { get, jobPath, post, put } from "./api.js";
import { edited, formOf, merged, withForm } from "./job-form.js";
import { forgetFile, keepFile, recallFile } from "./kept-files.js";
import { redraw } from "./redraw.js";
import { editOf, fileOf, LIMITS, limitsOf, requestOf } from "./sheet-request.js";
import { forget, keep, recall } from "./typed.js";

const PAUSE_MS = 350;
/** A large sheet takes the controller many seconds, so its preview waits for a longer pause. */
const LARGE = { bytes: 2 ** 19, pauseMs: 1500 };
const LARGEST_MIB = 32;
const OF_ONE_FILE = ["id_column", "sheet", "encoding", "numbers", "keep_rows", "done_before"];
const SHEET = /\.(csv|tsv|tab|txt|xlsx|xlsm)$/i;

/** `kind` is sheet, task, job (to write one) or run (a sheet of the stored job `name`). */
export function draftOf(app, kind, name = "") {
  const key = `draft.${JSON.stringify([app.fleet.value.project, kind, name])}`;
  app.memory[key] ??= new Draft(key, kind, name);
  return app.memory[key];
}

class Draft {
  fields = {};
  file = null;
  /** The `version` and `form` of the stored job that the fields are an edit of. */
  base = null;
  /** The same, for a version that somebody has saved since. */
  newer = null;
  /** Its `batch`, the `ids` that were tried, and the batch's `limits` as last seen. */
  trial = null;
  /** The file's `columns`, and its first `rows`. */
  sample = null;
  preview = null;
  problem = null;
  /** Whether `preview` and `problem` are of the fields as they now stand. */
  isCurrent = true;
  isSending = false;
  #key;
  #content;
  #previewed;
  #timer;
  #edits = 0;
  #choices = 0;
  #checking = Promise.resolve();

  constructor(key, kind, name) {
    this.#key = key;
    this.kind = kind;
    this.name = name;
    this.madeUpName = nameByTheClock();
    Object.assign(this, recall(key));
    this.#content = this.file && recallFile(this.file.id);
  }

  get isSheet() {
    return this.kind !== "task" && SHEET.test(this.file?.name ?? ".csv");
  }

  /** It stands for the instruction and the fields that go with it. */
  get storedJob() {
    return this.kind === "run" ? this.name : (this.isSheet && this.fields.stored) || undefined;
  }

  get isEdited() {
    return edited(this.base?.form ?? {}, formOf(this.fields)).length > 0;
  }

  /** Why a limit cannot be read. */
  get mistake() {
    try {
      limitsOf(this);
      return null;
    } catch (error) {
      return error.message;
    }
  }

  set(name, value) {
    this.fields[name] = value;
    if (LIMITS.includes(name)) return this.#keep();
    // That answer is about certain rows, and must not pass to others unasked.
    if (name !== "name" && name !== "done_before") delete this.fields.done_before;
    if (name === "sheet" || name === "encoding") this.sample = null;
    if (name === "job" || name === "stored") this.newer = null;
    this.renew();
  }

  async choose(chosen) {
    const { name, size } = chosen;
    if (size > LARGEST_MIB * 2 ** 20) {
      throw new Error(`${name} is over ${LARGEST_MIB} MiB. Split it, or use deskfleet submit.`);
    }
    const choice = ++this.#choices;
    const content = await base64(chosen);
    const id = await keepFile(content);
    if (choice !== this.#choices) return forgetFile(id);
    // A file of the same name is the trial's, corrected.
    if (name !== this.file?.name) this.#endTrial();
    // These were said of the other file. A stored job's id column is the job's own.
    for (const each of this.file ? OF_ONE_FILE : []) this.fields[each] = this.base?.form[each];
    this.#replaceFile({ name, size, id }, content);
    this.renew();
  }

  /** Back to how its page first opened. */
  clear() {
    const base = this.name ? this.base : null;
    this.#endTrial();
    this.#replaceFile(null, null);
    Object.assign(this, { base, newer: null, fields: withForm({}, base?.form ?? {}) });
    this.renew();
  }

  /** Takes note of the job's newest version. With `mayTake`, it replaces fields that hold no edit. */
  meet({ version, form }, { mayTake = false } = {}) {
    if (version <= (this.base?.version ?? 0)) return;
    this.newer = { version, form: formOf(form) };
    if (mayTake && !this.isEdited) this.takeNewer({ withMine: false });
  }

  get merge() {
    return merged(this.base?.form ?? {}, formOf(this.fields), this.newer.form);
  }

  takeNewer({ withMine }) {
    const fields = withForm(this.fields, withMine ? this.merge.form : this.newer.form);
    Object.assign(this, { fields, base: this.newer, newer: null });
    this.renew();
  }

  /** The form shows the limits that the trial's batch has now, unless they have been typed over. */
  followLimits(batch) {
    if (batch.name !== this.trial?.batch) return;
    for (const name of LIMITS) {
      const now = String(batch[name] ?? "");
      if (this.fields[name] === this.trial.limits[name]) this.fields[name] = now;
      this.trial.limits[name] = now;
    }
    this.#keep();
  }

  save() {
    return this.#send(async () => {
      const edit = editOf(this);
      const saved = await put(jobPath(edit.form.job.trim()), edit);
      this.base = { version: saved.version, form: edit.form };
      return saved;
    });
  }

  /** Starts the rows that the preview showed. */
  start(toRun) {
    return this.#send(async () => {
      const made = await this.#submit({ at_most: toRun });
      // The next single task must not meet this one in the same batch.
      if (this.kind === "task") this.madeUpName = nameByTheClock();
      else this.clear();
      return made;
    });
  }

  /** Starts only those up to the position `limit`. `link` leads back here. */
  tryUpTo(limit, link) {
    const { first_to_run } = this.preview;
    const positions = first_to_run.filter((position) => position <= limit);
    return this.#send(async () => {
      const made = await this.#submit({ limit, at_most: positions.length });
      if (made.name !== this.trial?.batch) this.#endTrial();
      const tried = positions.map((position) => made.comparison.ids[position - 1]);
      const ids = [...new Set([...(this.trial?.ids ?? []), ...tried])];
      const limits = Object.fromEntries(LIMITS.map((name) => [name, this.fields[name]]));
      this.trial = { batch: made.name, ids, limits };
      this.followLimits(made);
      keep(`trial.${made.name}`, link);
      return made;
    });
  }

  /** Asks for the preview again. */
  renew() {
    const edit = ++this.#edits;
    this.isCurrent = false;
    clearTimeout(this.#timer);
    // One check at a time: a large sheet takes longer to read than a word takes to type.
    const check = () => (this.#checking = this.#checking.then(() => this.#check(edit)));
    const isSlow = this.sample && this.file?.size > LARGE.bytes;
    this.#timer = setTimeout(check, isSlow ? LARGE.pauseMs : PAUSE_MS);
    this.#keep();
  }

  async #submit(bounds) {
    const request = this.#previewed;
    const { version, is_new_version } = this.preview.comparison;
    const shown = { if_version: version && version - Number(is_new_version), ...bounds };
    const made = await post("/sheets", { ...shown, ...request, ...limitsOf(this) });
    if (request.form?.job?.trim()) {
      this.base = { version: made.comparison.version, form: request.form };
    }
    return made;
  }

  async #send(work) {
    this.isSending = true;
    redraw();
    try {
      return await work();
    } catch (error) {
      if (error.status === 409) await this.#lookForNewer();
      throw error;
    } finally {
      this.isSending = false;
      this.renew();
    }
  }

  async #lookForNewer() {
    const typedName = () => this.isSheet && !this.storedJob && this.fields.job?.trim();
    const name = typedName();
    const found = name && (await get(`${jobPath(name)}/form`).catch(() => null));
    if (found && name === typedName()) this.meet(found);
  }

  #replaceFile(file, content) {
    if (this.file) forgetFile(this.file.id);
    Object.assign(this, { file, sample: null, preview: null, problem: null });
    this.#content = content;
  }

  #endTrial() {
    if (this.trial) forget(`trial.${this.trial.batch}`);
    this.trial = null;
  }

  #keep() {
    const { fields, file, base, trial } = this;
    keep(this.#key, { fields, file, base, trial });
    redraw();
  }

  async #check(edit) {
    if (edit !== this.#edits) return;
    /** @type {{request?: object, preview?: any, problem?: Error}} */
    let found;
    try {
      found = await this.#read(edit);
    } catch (error) {
      found = { problem: error };
    }
    if (edit === this.#edits) {
      const { request, preview = null, problem = null } = found ?? {};
      Object.assign(this, { preview, problem, isCurrent: true });
      this.#previewed = request;
      // The instruction settles which row is the header.
      const rows = this.isSheet && preview?.tasks.slice(0, 3).map(({ row }) => row);
      if (rows?.length) this.sample = { columns: Object.keys(rows[0]), rows };
    }
    redraw();
  }

  async #read(edit) {
    const { file, fields, kind } = this;
    if (kind === "task" ? !fields.instruction?.trim() : !file) return null;
    const content = await this.#content;
    if (file && content === undefined) {
      throw new Error(`This browser no longer has ${file.name}. Choose it again.`);
    }
    if (this.isSheet && !this.sample) {
      const clue = this.storedJob ? { job: this.storedJob } : { template: fields.instruction };
      const sample = await post("/sheets/sample", { ...fileOf(this, content), ...clue });
      if (edit !== this.#edits) return null;
      this.sample = sample;
      redraw();
    }
    const isWritten = fields.instruction?.trim() || /^instruction:/m.test(fields.other);
    if (this.isSheet && !this.storedJob && !isWritten) return null;
    const request = requestOf(this, content);
    const preview = await post("/sheets/preview", request);
    if (preview.comparison.refusal) await this.#lookForNewer();
    return { request, preview };
  }
}

function nameByTheClock() {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return `task-${stamp}`;
}

/** The browser encodes it away from the page's own thread. */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
