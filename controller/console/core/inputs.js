// Sends a person's actions to a desktop, in the order that they were made.

import { postAsHolder } from "./held-desktops.js";

const MOST_AT_ONCE = 100;
// The desktop settles after each action, so two single clicks would not make a double one.
const DOUBLE_CLICK_MS = 250;

export class Inputs {
  #waiting = [];
  #click = null;
  #timer;
  #sending = Promise.resolve();

  constructor(path, onFailure) {
    this.path = path;
    this.onFailure = onFailure;
  }

  add(action) {
    this.#releaseClick();
    const last = this.#waiting.at(-1);
    if (action.name === "type" && last?.name === "type") last.text += action.text;
    else this.#waiting.push(action);
    this.#send();
  }

  /** Holds a click briefly, for the second or third of a series to take its place. */
  click(action) {
    if (action.name === "left_click") this.#releaseClick();
    clearTimeout(this.#timer);
    this.#click = action;
    this.#timer = setTimeout(() => this.flush(), DOUBLE_CLICK_MS);
  }

  flush() {
    this.#releaseClick();
    return this.#send();
  }

  #releaseClick() {
    if (this.#click) this.#waiting.push(this.#click);
    this.#click = null;
  }

  #send() {
    this.#sending = this.#sending.then(async () => {
      try {
        while (this.#waiting.length) {
          const actions = this.#waiting.splice(0, MOST_AT_ONCE);
          await postAsHolder(`${this.path}/input`, { actions });
        }
      } catch (error) {
        // They may have arrived, so they are not repeated; and what follows them would land wrongly.
        this.#waiting = [];
        this.onFailure(error);
      }
    });
    return this.#sending;
  }
}
