// What a page keeps fresh for as long as it is open.

import { Refusal } from "./api.js";
import { redraw } from "./redraw.js";

export class Scope {
  #watches = [];

  /** Calls `load` now, and `everyMs` after each answer. A hidden tab asks nothing by default. */
  watch(load, everyMs, { whileHidden = false } = {}) {
    const watch = new Watch(load, everyMs, whileHidden);
    this.#watches.push(watch);
    watch.refresh();
    return watch;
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
  #generation = 0;
  #timer;

  constructor(load, everyMs, whileHidden) {
    this.load = load;
    this.everyMs = everyMs;
    this.whileHidden = whileHidden;
  }

  async refresh() {
    const generation = this.stop();
    const found = await this.load(this.value).then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error: error instanceof Refusal ? error : new Refusal(0, error.message) }),
    );
    // An answer that was overtaken may be to another question, such as the filter before this one.
    if (generation !== this.#generation) return;
    Object.assign(this, found);
    redraw();
    this.#wait();
  }

  stop() {
    clearTimeout(this.#timer);
    return ++this.#generation;
  }

  #wait() {
    const next = () => (document.hidden && !this.whileHidden ? this.#wait() : this.refresh());
    this.#timer = setTimeout(next, this.everyMs);
  }
}
