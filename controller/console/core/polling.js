// What a page keeps fresh for as long as it is open.

import { askAfresh, NO_ANSWER, Refusal } from "./api.js";
import { redraw } from "./redraw.js";

export class Scope {
  #watches = [];

  /**
   * Calls `load` now, and `everyMs` after each answer. A hidden tab asks every `hiddenMs`, and by
   * default not at all. An answer that takes over `lateMs` is an outage until it comes.
   */
  watch(load, everyMs, { hiddenMs = Infinity, lateMs = null } = {}) {
    const watch = new Watch(load, { everyMs, hiddenMs, lateMs });
    this.#watches.push(watch);
    watch.refresh();
    return watch;
  }

  /** A watch whose value is old because the controller is unavailable, if there is one. */
  get stale() {
    return this.#watches.find(({ error }) => error?.isOutage);
  }

  refresh() {
    return Promise.all(this.#watches.map((watch) => watch.refresh()));
  }

  close() {
    for (const watch of this.#watches.splice(0)) watch.stop();
  }
}

/** `value` is the last good answer, and stays through an outage. `error` is the last refusal. */
class Watch {
  value;
  error;
  answeredAt;
  #load;
  #times;
  #generation = 0;
  #timer;

  constructor(load, times) {
    this.#load = load;
    this.#times = times;
  }

  refresh() {
    askAfresh();
    return this.#ask();
  }

  stop() {
    clearTimeout(this.#timer);
    return ++this.#generation;
  }

  async #ask() {
    const generation = this.stop();
    const { lateMs } = this.#times;
    if (lateMs)
      this.#timer = setTimeout(() => this.#show({ error: new Refusal(0, NO_ANSWER) }), lateMs);
    const found = await this.#load(this.value).then(
      (value) => ({ value, error: undefined, answeredAt: Date.now() }),
      (error) => ({ error: error instanceof Refusal ? error : new Refusal(0, error.message) }),
    );
    // An answer that was overtaken may be to another question, such as the filter before this one.
    if (generation !== this.#generation) return;
    clearTimeout(this.#timer);
    this.#show(found);
    this.#wait(Date.now());
  }

  #show(found) {
    Object.assign(this, found);
    redraw();
  }

  #wait(since) {
    const { everyMs, hiddenMs } = this.#times;
    const isDue = () => !document.hidden || Date.now() - since >= hiddenMs;
    this.#timer = setTimeout(() => (isDue() ? this.#ask() : this.#wait(since)), everyMs);
  }
}
