// Prometheus's text format, and the figures that follow from two readings of it.

const SAMPLE = /^([A-Za-z_:][\w:]*)(?:\{(.*)\})?\s+(\S+)/s;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/gs;

const toNumber = (text) => Number(text.replace("Inf", "Infinity"));
const unescaped = (text) => text.replace(/\\(.)/gs, (_, sign) => (sign === "n" ? "\n" : sign));

export class Reading {
  #samples = new Map();

  constructor(text, seconds) {
    this.seconds = seconds;
    for (const line of text.split("\n")) {
      const [, name, labelText = "", value] = SAMPLE.exec(line) ?? [];
      if (!name) continue;
      const pairs = [...labelText.matchAll(LABEL)].map(([, key, text]) => [key, unescaped(text)]);
      if (!this.#samples.has(name)) this.#samples.set(name, []);
      this.#samples.get(name).push({ labels: Object.fromEntries(pairs), value: toNumber(value) });
    }
  }

  // Over all models, or of one.
  sum(name, model) {
    return (this.#samples.get(name) ?? [])
      .filter(({ labels }) => model === undefined || labels.model === model)
      .reduce((sum, { value }) => sum + value, 0);
  }

  // How many values of a histogram lie within each upper bound.
  buckets(name) {
    const counts = new Map();
    for (const { labels, value } of this.#samples.get(`${name}_bucket`) ?? []) {
      const bound = toNumber(labels.le);
      counts.set(bound, (counts.get(bound) ?? 0) + value);
    }
    return counts;
  }
}

// A figure is NaN if nothing was measured, or if a counter fell, as at a restart.
export class Interval {
  #before;

  constructor(before, now) {
    this.#before = before;
    this.now = now;
  }

  #growth(name) {
    const growth = this.now.sum(name) - (this.#before?.sum(name) ?? NaN);
    return growth >= 0 ? growth : NaN;
  }

  rate(name) {
    return this.#growth(name) / (this.now.seconds - this.#before?.seconds);
  }

  mean(name) {
    return this.#growth(`${name}_sum`) / this.#growth(`${name}_count`);
  }

  // Values are taken to lie evenly within their bucket.
  quantile(name, share) {
    const rank = share * this.#growth(`${name}_count`);
    if (!(rank > 0)) return NaN;
    const before = this.#before.buckets(name);
    let [lower, below] = [0, 0];
    for (const [bound, total] of [...this.now.buckets(name)].sort(([a], [b]) => a - b)) {
      const within = total - (before.get(bound) ?? 0);
      if (bound === Infinity) break;
      if (within >= rank) return lower + ((bound - lower) * (rank - below)) / (within - below);
      [lower, below] = [bound, within];
    }
    return lower;
  }
}
