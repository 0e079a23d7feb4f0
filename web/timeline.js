// The words along time, and an overview of the whole. Only the part in sight has elements.
import { $, element, Follower } from "./dom.js";
import { clock, percent } from "./format.js";
import { classesOf, describe, SHADES, shadeOf } from "./words.js";

const PIXELS_PER_SECOND = 200;
// Browsers lay out nothing much wider, so more than a day is squeezed.
const MAX_PIXELS = 15_000_000;
const OVERVIEW_COLUMNS = 1000;
// A word that is wider than its time pushes the next ones into another lane.
const LANES = 3;
const PADDING_PIXELS = 8;
// No word that starts this long before the view is looked for in it.
const REACH_SECONDS = 10;

export class Timeline {
  #box;
  #track;
  #overview;
  #follower;
  #playhead = element("div", { class: "playhead" });
  #work = null;
  #seconds = 0;
  #lanes = new Map(); // by word
  #widths = new Map(); // by text
  #ruler = document.createElement("canvas").getContext("2d");
  #parts = new WeakMap(); // the word or the warning of each element
  #due = false;
  #stale = false;

  constructor(box, overview, onChoose) {
    this.#box = box;
    this.#track = box.firstElementChild;
    this.#overview = overview;
    this.#follower = new Follower(box, true);
    box.addEventListener("scroll", () => this.#drawSoon());
    // A block may be replaced between press and release, so the press decides.
    let pressed;
    box.addEventListener("pointerdown", ({ target }) => (pressed = this.#parts.get(target)));
    box.addEventListener("click", () => pressed && onChoose(pressed));
    overview.onpointerdown = overview.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      const { left, width } = overview.getBoundingClientRect();
      this.#centre(((event.clientX - left) / width) * this.#seconds);
    };
    new ResizeObserver(() => this.update()).observe(box);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.update());
  }

  get #scale() {
    return Math.min(PIXELS_PER_SECOND, MAX_PIXELS / this.#seconds);
  }

  reset(work, follow) {
    this.#work = work;
    this.#widths.clear();
    this.#seconds = 0;
    this.#playhead.hidden = true;
    this.#track.style.width = "0";
    this.#box.scrollLeft = 0;
    this.follows = follow;
    this.#follower.follow();
    this.update();
  }

  // The words, the warnings or the length have changed.
  update() {
    if (!this.#work) return;
    this.#seconds = Math.max(this.#work.seconds, this.#work.words.end);
    this.#stale = true;
    this.#drawSoon();
    if (this.follows) this.#follower.grew();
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
    if (this.#due || !this.#work) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      if (this.#stale) this.#assignLanes();
      this.#drawTrack();
      if (this.#stale) this.#drawOverview();
    });
  }

  #widthOf({ word, start, end }) {
    if (!this.#widths.has(word)) this.#widths.set(word, this.#ruler.measureText(word).width + PADDING_PIXELS);
    return Math.max(this.#widths.get(word), (end - start) * this.#scale - 2);
  }

  #assignLanes() {
    const { fontSize, fontFamily } = getComputedStyle(this.#track);
    this.#ruler.font = `${fontSize} ${fontFamily}`;
    const ends = Array(LANES).fill(0);
    this.#lanes.clear();
    for (const word of this.#work.words.all) {
      const left = word.start * this.#scale;
      const free = ends.findIndex((end) => end <= left);
      const lane = free >= 0 ? free : ends.indexOf(Math.min(...ends));
      ends[lane] = left + this.#widthOf(word);
      this.#lanes.set(word, lane);
    }
    this.#track.style.width = `${Math.max(this.#seconds * this.#scale, ...ends)}px`;
  }

  #drawTrack() {
    const { words, warnings } = this.#work;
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
    for (const warning of warnings.filter(({ start, end }) => end > from - span && start < from + 2 * span)) {
      const mark = place(element("div", { class: "mark", title: warning.text }, "!"), warning.start);
      mark.style.width = `${(warning.end - warning.start) * scale}px`;
      this.#parts.set(mark, warning);
    }
    const near = [from - REACH_SECONDS, from + 2 * span].map((seconds) => words.indexAfter(seconds));
    for (const word of words.all.slice(...near)) {
      const attributes = { class: `block ${classesOf(word)}`, title: describe(word) };
      const block = place(element("div", attributes, word.word), word.start);
      const { style } = block;
      this.#parts.set(block, word);
      style.width = `${this.#widthOf(word)}px`;
      style.setProperty("--lane", this.#lanes.get(word));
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
    this.#stale = false;
    const canvas = $("canvas", this.#overview);
    canvas.width = OVERVIEW_COLUMNS;
    const context = canvas.getContext("2d");
    const colourOf = (shade) => getComputedStyle($(`.legend .${shade}`), "::before").borderBottomColor;
    const colours = Object.fromEntries(SHADES.map((shade) => [shade, colourOf(shade)]));
    const { words, warnings } = this.#work;
    const { all } = words;
    const step = this.#seconds / OVERVIEW_COLUMNS;
    for (let column = 0; column < OVERVIEW_COLUMNS; ++column) {
      const first = Math.max(0, words.indexAfter(column * step) - (words.at(column * step) ? 1 : 0));
      let [sum, past] = [0, first];
      while (all[past]?.start < (column + 1) * step) sum += all[past++].confidence;
      if (past === first) continue;
      const mean = { final: all[first].final, confidence: sum / (past - first) };
      context.fillStyle = colours[shadeOf(mean)];
      context.fillRect(column, 0, 1, 1);
    }
    context.fillStyle = colourOf("warned");
    for (const { start, end } of warnings) context.fillRect(start / step - 2, 0, (end - start) / step + 4, 1);
  }
}
