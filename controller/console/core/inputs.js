// Sends a person's actions to a desktop, in the order that they were made.

import { CLICKS } from "./gestures.js";
import { postAsHolder } from "./held-desktops.js";

const MOST_AT_ONCE = 100;
// The desktop settles after each action, so two single clicks would not make a double one.
// This is as long as most systems allow between the two.
const DOUBLE_CLICK_MS = 500;
const MOST_NOTCHES = 100;

const wayOf = (scroll) => JSON.stringify({ ...scroll, scroll_amount: 0 });
const isTyping = (action) => action?.name === "type" && !action.paste;
const scrollsOn = (last, next) =>
  last?.name === "scroll" && last.scroll_amount < MOST_NOTCHES && wayOf(last) === wayOf(next);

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
    if (isTyping(last) && isTyping(action)) last.text += action.text;
    else if (scrollsOn(last, action)) last.scroll_amount += action.scroll_amount;
    else this.#waiting.push(action);
    this.#send();
  }

  /** Holds a left click briefly, for the later ones of a series to join it. */
  click(action, isLater) {
    if (!isLater) this.flush();
    const next = this.#click && CLICKS[CLICKS.indexOf(this.#click.name) + 1];
    this.#click = next ? { ...this.#click, name: next } : action;
    clearTimeout(this.#timer);
    if (next === CLICKS.at(-1)) this.flush();
    else this.#timer = setTimeout(() => this.flush(), DOUBLE_CLICK_MS);
  }

  /** The button is down again, so the series is not over. */
  keepClick() {
    clearTimeout(this.#timer);
  }

  /** Where the click that is held was made, if there is one. */
  get heldAt() {
    return this.#click?.coordinate;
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
