// A small line chart of the last two minutes. Its latest values are also there as text.
import { element, setText } from "./dom.js";

const WINDOW_SECONDS = 120;
// No line crosses a longer time without readings.
const MAX_GAP_SECONDS = 10;

function svg(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// The next of 1, 2, 5, 10, 20 and so on.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= value);
}

// A lone point is a dot, by the round ends of a line of no length.
function pathOf(points, now, top) {
  const steps = points.map(({ seconds, value }, i) => {
    if (Number.isNaN(value)) return "";
    const before = points[i - 1];
    const joined = before?.value >= 0 && seconds - before.seconds <= MAX_GAP_SECONDS;
    const place = `${(100 * (1 - (now - seconds) / WINDOW_SECONDS)).toFixed(2)} ${(100 * (1 - value / top)).toFixed(2)}`;
    return joined ? `L${place}` : `M${place}h0`;
  });
  return steps.join("");
}

export class Chart {
  #format;
  #least;
  #series;
  #top = element("div", { "aria-hidden": true });

  // `series` maps each line's name to a function that reads its value from an Interval. The scale
  // reaches at least to `least`.
  constructor(parent, { title, format, least, series }) {
    this.#format = format;
    this.#least = least;
    this.#series = Object.entries(series).map(([name, read]) => {
      return { name, read, points: [], path: svg("path"), latest: element("b", {}, "–") };
    });
    const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
    plot.append(...this.#series.map(({ path }) => path).reverse());
    const legend = this.#series.map(({ name, latest }) => element("li", {}, latest, ` ${name}`));
    const ends = ["2 min ago", "now"].map((text) => element("span", {}, text));
    const axis = element("div", { class: "axis", "aria-hidden": true }, ...ends);
    const heading = element("h2", {}, title);
    const parts = [heading, element("ul", {}, ...legend), this.#top, plot, axis];
    parent.append(element("figure", { class: "card chart", "aria-label": title }, ...parts));
    setText(this.#top, format(least));
  }

  add(interval) {
    const now = interval.now.seconds;
    for (const line of this.#series) {
      line.points = line.points.filter(({ seconds }) => now - seconds <= WINDOW_SECONDS);
      line.points.push({ seconds: now, value: line.read(interval) });
    }
    const values = this.#series.flatMap(({ points }) => points.map(({ value }) => value || 0));
    const top = roundUp(Math.max(this.#least, ...values));
    setText(this.#top, this.#format(top));
    for (const { points, path, latest } of this.#series) {
      path.setAttribute("d", pathOf(points, now, top));
      const last = points.findLast(({ value }) => !Number.isNaN(value));
      setText(latest, last ? this.#format(last.value) : "–");
    }
  }
}
