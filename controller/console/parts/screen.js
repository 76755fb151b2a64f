// A desktop's image, stored or live.
//
// An <img> cannot send the token, so the image is fetched and painted on a canvas. Asking for a
// frame is what makes a pod send them: a live screen asks only while somebody can see it.

import { getBytes } from "../core/api.js";
import { h } from "../core/dom.js";

const RETRY_MS = 2000;

export const storedScreen = (task, digest, label, ...overlay) =>
  h(
    "desk-screen",
    { src: digest ? `${task}/files/${digest}` : "", role: "img", "aria-label": label },
    overlay,
  );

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
    mark({ ...same[0], number: same.map(({ number }) => number).join(", ") }),
  );
}

function mark({ number, at, from, box, region, state }) {
  const place = ([x, y]) => ({ "--x": x, "--y": y, "data-state": state });
  const area = ([left, top, right, bottom]) => ({
    ...place([left, top]),
    "--across": right - left,
    "--down": bottom - top,
  });
  if (box) return h(".box", area(box), h("b", number));
  if (region) return h(".region", area(region));
  const [across, down] = from ? [at[0] - from[0], at[1] - from[1]] : [];
  const line = from && {
    "--across": Math.hypot(across, down),
    "--turn": `${Math.atan2(down, across)}rad`,
  };
  return [line && h(".drag", { ...place(from), ...line }), h(".mark", place(at), h("b", number))];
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
    this.#load();
  }

  async #load() {
    const generation = ++this.#generation;
    clearTimeout(this.#timer);
    const source = this.getAttribute("src");
    let againMs = Number(this.getAttribute("every"));
    if (!source || !this.#isInSight || (!againMs && this.size)) return;
    try {
      const bytes = againMs && document.hidden ? null : await getBytes(source);
      const image = bytes?.size && (await createImageBitmap(bytes));
      if (image && generation === this.#generation) this.#paint(image);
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
    // A canvas shown at under half its size turns jagged, so a small live one is scaled here.
    const sharp = (2 * this.clientWidth * devicePixelRatio) / width;
    const scale = this.hasAttribute("every") ? Math.min(sharp, 1) : 1;
    Object.assign(this.#canvas, { width: width * scale, height: height * scale });
    const context = this.#canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(image, 0, 0, this.#canvas.width, this.#canvas.height);
    this.#size = [width, height];
    image.close();
    this.style.setProperty("--width", width);
    this.style.setProperty("--height", height);
    this.dataset.state = "ready";
  }
}

customElements.define("desk-screen", DeskScreen);
