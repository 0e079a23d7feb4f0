// The words along time, and an overview of the whole. Only the part in sight has elements.
import { $, element, Follower } from "./dom.js";
import { clock, percent } from "./format.js";
import { classesOf, describe, SHADES, shadeOf, Words } from "./words.js";

const PIXELS_PER_SECOND = 160;
// Browsers lay out nothing much wider, so more than a day is squeezed.
const MAX_PIXELS = 15_000_000;
const OVERVIEW_COLUMNS = 1000;

export class Timeline {
  #box;
  #track;
  #overview;
  #follower;
  #playhead = element("div", { class: "playhead" });
  #words = new Words();
  #seconds = 0;
  #due = false;
  #overviewStale = false;

  constructor(box, overview, onChoose) {
    this.#box = box;
    this.#track = box.firstElementChild;
    this.#overview = overview;
    this.#follower = new Follower(box, true);
    box.addEventListener("scroll", () => this.#drawSoon());
    // A block may be replaced between press and release, so the place decides and not the target.
    box.addEventListener("click", (event) => {
      const seconds = (event.clientX - this.#track.getBoundingClientRect().left) / this.#scale;
      const index = this.#words.indexAt(seconds);
      if (this.#words.all[index]?.start <= seconds) onChoose(index);
    });
    overview.onpointerdown = overview.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      const { left, width } = overview.getBoundingClientRect();
      this.#centre(((event.clientX - left) / width) * this.#seconds);
    };
    new ResizeObserver(() => this.update(0)).observe(box);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.update(0));
  }

  get #scale() {
    return Math.min(PIXELS_PER_SECOND, MAX_PIXELS / this.#seconds);
  }

  reset(words, follow) {
    this.#words = words;
    this.#seconds = 0;
    this.#playhead.hidden = true;
    this.#track.style.width = "0";
    this.#box.scrollLeft = 0;
    this.follows = follow;
    this.#follower.follow();
    this.update(0);
  }

  // The words have changed, and the recording lasts at least this long.
  update(seconds) {
    this.#seconds = Math.max(this.#seconds, seconds, this.#words.all.at(-1)?.end ?? 0);
    this.#track.style.width = `${this.#seconds * this.#scale}px`;
    this.#overviewStale = true;
    if (this.follows) this.#follower.grew();
    this.#drawSoon();
  }

  reveal(start, end = start) {
    const { scrollLeft, clientWidth } = this.#box;
    const inSight = start * this.#scale >= scrollLeft && end * this.#scale <= scrollLeft + clientWidth;
    if (!inSight) this.#centre(start);
  }

  showPlayhead(seconds) {
    this.#playhead.hidden = false;
    this.#playhead.style.left = `${seconds * this.#scale}px`;
    this.reveal(seconds);
  }

  #centre(seconds) {
    this.#box.scrollLeft = seconds * this.#scale - this.#box.clientWidth / 2;
  }

  #drawSoon() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      this.#drawTrack();
      if (this.#overviewStale) this.#drawOverview();
    });
  }

  #drawTrack() {
    const scale = this.#scale;
    const from = this.#box.scrollLeft / scale;
    const span = this.#box.clientWidth / scale;
    const parts = [];
    const place = (part, seconds) => {
      part.style.left = `${seconds * scale}px`;
      parts.push(part);
      return part;
    };
    for (let second = Math.max(0, Math.floor(from - span)); second < from + 2 * span; ++second) {
      place(element("div", { class: "tick" }, clock(second)), second);
    }
    const near = [from - span, from + 2 * span].map((seconds) => this.#words.indexAt(seconds));
    for (const word of this.#words.all.slice(near[0], near[1] + 1)) {
      const attributes = { class: `block ${classesOf(word)}`, title: `${word.word}\n${describe(word)}` };
      const { style } = place(element("div", attributes, word.word), word.start);
      style.width = `${Math.max(3, (word.end - word.start) * scale - 2)}px`;
      style.setProperty("--confidence", percent(word.final ? word.confidence : 0));
    }
    this.#track.replaceChildren(...parts, this.#playhead);
    const whole = Math.max(this.#seconds, 0.001);
    const frame = $("div", this.#overview).style;
    frame.width = `max(6px, ${100 * Math.min(1, span / whole)}%)`;
    frame.left = `min(100% - 6px, ${(100 * from) / whole}%)`;
  }

  // A column has the shade of its words' mean confidence.
  #drawOverview() {
    this.#overviewStale = false;
    const canvas = $("canvas", this.#overview);
    canvas.width = OVERVIEW_COLUMNS;
    const context = canvas.getContext("2d");
    const colourOf = (shade) => getComputedStyle($(`.legend .${shade}`), "::before").borderBottomColor;
    const colours = Object.fromEntries(SHADES.map((shade) => [shade, colourOf(shade)]));
    const { all } = this.#words;
    const step = this.#seconds / OVERVIEW_COLUMNS;
    for (let column = 0; column < OVERVIEW_COLUMNS; ++column) {
      const first = this.#words.indexAt(column * step);
      let [sum, past] = [0, first];
      while (all[past]?.start < (column + 1) * step) sum += all[past++].confidence;
      if (past === first) continue;
      const mean = { final: all[first].final, confidence: sum / (past - first) };
      context.fillStyle = colours[shadeOf(mean)];
      context.fillRect(column, 0, 1, 1);
    }
  }
}
