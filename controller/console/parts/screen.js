// A desktop's image, stored or live.
//
// An <img> cannot send the token, so the image is fetched and painted on a canvas. Asking for a
// frame is what makes a pod send them: a live screen asks only while somebody can see it.

import { getBytes } from "../core/api.js";
import { h } from "../core/dom.js";

const RETRY_MS = 2000;
const QUICK_MS = 400;
const QUICK_TRIES = 8;

/** By source: `{loading, image}`. */
const ahead = new Map();

const sourceOf = (task, digest) => (digest ? `${task}/files/${digest}` : "");

/** Keeps just these screenshots decoded, to be shown at once. Each promise says that one is in. */
export function fetchAhead(task, digests) {
  const sources = digests.map((digest) => sourceOf(task, digest));
  for (const source of ahead.keys()) if (!sources.includes(source)) ahead.delete(source);
  return sources.map((source) => {
    if (source && !ahead.has(source)) {
      const entry = {};
      entry.loading = getBytes(source)
        .then((bytes) => createImageBitmap(bytes))
        // One that fails is asked for again when it is shown.
        .then(
          (image) => Object.assign(entry, { image }),
          () => {},
        );
      ahead.set(source, entry);
    }
    return ahead.get(source)?.loading;
  });
}

export const storedScreen = (task, digest, label, ...overlay) =>
  h("desk-screen", { src: sourceOf(task, digest), role: "img", "aria-label": label }, overlay);

export const liveScreen = (task, everyMs, label) =>
  h("desk-screen", {
    key: task,
    every: everyMs,
    src: `${task}/frame`,
    role: "img",
    "aria-label": label,
  });

/** Those in one place share a mark, or the last would hide the others' numbers. */
export function overlayOf(marks) {
  const placeOf = (each) => JSON.stringify(each.box ?? [each.at, each.from, each.region]);
  return [...Map.groupBy(marks, placeOf).values()].map((same) =>
    mark({ ...same[0], number: same.flatMap(({ number }) => number ?? []).join(", ") }),
  );
}

function mark({ number, at, from, box, region, state }) {
  const place = ([x, y]) => ({ "--x": x, "--y": y, "data-state": state });
  const area = ([left, top, right, bottom]) => ({
    ...place([left, top]),
    "--across": right - left,
    "--down": bottom - top,
  });
  const label = number && h("b", number);
  if (box) return h(".box", area(box), label);
  if (region) return h(".region", area(region));
  const [across, down] = from ? [at[0] - from[0], at[1] - from[1]] : [];
  const line = from && {
    "--across": Math.hypot(across, down),
    "--turn": `${Math.atan2(down, across)}rad`,
  };
  return [line && h(".drag", { ...place(from), ...line }), h(".mark", place(at), label)];
}

class DeskScreen extends HTMLElement {
  static observedAttributes = ["src"];
  #canvas = document.createElement("canvas");
  #sight = new IntersectionObserver((seen) => {
    this.#isInSight = seen.at(-1).isIntersecting;
    this.#load();
  });
  #isInSight = false;
  #generation = 0;
  #emptyTries = 0;
  #timer;
  #size;

  constructor() {
    super();
    this.#canvas.part = "image";
    this.attachShadow({ mode: "open" }).append(this.#canvas, document.createElement("slot"));
  }

  /** In the screenshot's pixels, or null while there is no image. */
  get size() {
    return this.dataset.state === "ready" ? this.#size : null;
  }

  connectedCallback() {
    this.#sight.observe(this);
  }

  disconnectedCallback() {
    this.#sight.disconnect();
    this.#isInSight = false;
    this.#load();
  }

  attributeChangedCallback(_name, _before, source) {
    this.dataset.state = source ? "loading" : "missing";
    if (ahead.get(source)?.image) this.#paint(ahead.get(source).image);
    this.#load();
  }

  async #load() {
    const generation = ++this.#generation;
    clearTimeout(this.#timer);
    const source = this.getAttribute("src");
    let againMs = Number(this.getAttribute("every"));
    if (!source || !this.#isInSight || (!againMs && this.size)) return;
    // The first request only asks the pod for frames, and a replayed row is over in seconds.
    if (!this.size && this.#emptyTries++ < QUICK_TRIES) againMs = Math.min(againMs, QUICK_MS);
    try {
      const bytes = againMs && document.hidden ? null : await getBytes(source, againMs / 2);
      const image = bytes?.size && (await createImageBitmap(bytes));
      if (image && generation === this.#generation) this.#paint(image);
      if (image) image.close();
    } catch (error) {
      if (error.isOutage) againMs = RETRY_MS;
      else if (!againMs && generation === this.#generation) this.dataset.state = "missing";
    }
    if (againMs && generation === this.#generation) {
      this.#timer = setTimeout(() => this.#load(), againMs);
    }
  }

  #paint(image) {
    const { width, height } = image;
    // A canvas shown at under half its size turns jagged, so a small one is scaled here.
    const sharp = (2 * this.clientWidth * devicePixelRatio) / width;
    const scale = this.hasAttribute("every") || sharp < 0.75 ? Math.min(sharp, 1) || 1 : 1;
    Object.assign(this.#canvas, { width: width * scale, height: height * scale });
    const context = this.#canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(image, 0, 0, this.#canvas.width, this.#canvas.height);
    this.#size = [width, height];
    this.style.setProperty("--width", width);
    this.style.setProperty("--height", height);
    this.dataset.state = "ready";
  }
}

customElements.define("desk-screen", DeskScreen);
