// A recording's words, in utterances, and the corrections made to them.
import { percent } from "./format.js";

const MAX_UNDO = 500;

export const SHADES = ["high", "medium", "low", "open"];

// A partial result has no confidences.
export function shadeOf({ final, confidence }) {
  if (!final) return "open";
  return confidence >= 0.85 ? "high" : confidence >= 0.6 ? "medium" : "low";
}

export const classesOf = (word) =>
  `${shadeOf(word)}${word.settled ? "" : " unsettled"}${word.corrected ? " corrected" : ""}`;

export function describe({ final, settled, confidence, corrected }) {
  if (corrected) return "Corrected";
  if (final) return `Confidence ${percent(confidence)}`;
  return settled ? "Not final" : "May still change";
}

export const spaceBefore = (word, position) => (position === 0 || word.attached ? "" : " ");

export const joined = (words) => words.map((word, i) => spaceBefore(word, i) + word.word).join("");

// The words of `text` share the old word's time, by their lengths.
function replacements(old, text) {
  const parts = text.split(/\s+/).filter(Boolean);
  const step = (old.end - old.start) / parts.join("").length;
  let start = old.start;
  return parts.map((word, i) => {
    const end = i === parts.length - 1 ? old.end : start + step * word.length;
    const attached = i === 0 && old.attached;
    const made = { word, start, end, attached, confidence: 1, final: true, settled: true, corrected: true };
    start = end;
    return made;
  });
}

export class Words {
  // Each has `channel`, `start` and `words`, of which it may have lost all. In the order of time.
  utterances;
  #undone;
  #done;
  #open = null; // the utterance of the partial result
  #all = null;

  // Takes what `state` gave.
  constructor({ utterances = [], done = [], undone = [] } = {}) {
    [this.utterances, this.#done, this.#undone] = [utterances, done, undone];
  }

  // Corrections refer to their utterance, which a structured clone preserves.
  get state() {
    return { utterances: this.utterances, done: this.#done, undone: this.#undone };
  }

  // In the order of their starts.
  get all() {
    return (this.#all ??= this.utterances.flatMap(({ words }) => words).sort((a, b) => a.start - b.start));
  }

  get end() {
    return this.utterances.reduce((end, { words }) => Math.max(end, words.at(-1)?.end ?? 0), 0);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  isOpen(utterance) {
    return utterance === this.#open;
  }

  // Replaces the partial words, and gives the utterance that has changed, if any.
  take({ final, words }, channel = 0) {
    if (words.length === 0 && !this.#open) return null;
    const utterance = this.#open ?? { channel };
    utterance.words = words.map((word) => ({ ...word, final }));
    utterance.start = words[0]?.start ?? utterance.start;
    if (!this.#open) {
      const at = this.utterances.findLastIndex(({ start }) => start <= utterance.start) + 1;
      this.utterances.splice(at, 0, utterance);
    }
    this.#open = final ? null : utterance;
    this.#all = null;
    return utterance;
  }

  // No more results will come, so the partial words are all there is.
  close() {
    const open = this.#open;
    for (const word of open?.words ?? []) word.settled = true;
    this.#open = null;
    return open;
  }

  // These three give the utterance and the position that they changed. An empty text deletes.
  correct(utterance, position, text) {
    const old = utterance.words[position];
    this.#undone.length = 0;
    if (this.#done.length === MAX_UNDO) this.#done.shift();
    return this.#apply({ utterance, position, count: 1, words: replacements(old, text) }, this.#done);
  }

  undo() {
    return this.#apply(this.#done.pop(), this.#undone);
  }

  redo() {
    return this.#apply(this.#undone.pop(), this.#done);
  }

  #apply({ utterance, position, count, words }, inverses) {
    const removed = utterance.words.splice(position, count, ...words);
    inverses.push({ utterance, position, count: words.length, words: removed });
    this.#all = null;
    return { utterance, position };
  }

  // The index in `all` of the first word that starts after this time.
  indexAfter(seconds) {
    const { all } = this;
    let [low, high] = [0, all.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (all[middle].start > seconds) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  // The word that is being spoken, if any.
  at(seconds) {
    const word = this.all[this.indexAfter(seconds) - 1];
    return word?.end > seconds ? word : undefined;
  }
}
