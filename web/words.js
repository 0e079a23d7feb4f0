// A recording's words: those of final results, and then those of the latest partial one.
import { percent } from "./format.js";

export const SHADES = ["high", "medium", "low", "open"];

// A partial result has no confidences.
export function shadeOf({ final, confidence }) {
  if (!final) return "open";
  return confidence >= 0.85 ? "high" : confidence >= 0.6 ? "medium" : "low";
}

export const classesOf = (word) => `${shadeOf(word)}${word.settled ? "" : " unsettled"}`;

export function describe({ final, settled, confidence }) {
  if (final) return `Confidence ${percent(confidence)}`;
  return settled ? "Settled" : "May still change";
}

export const spaceBefore = (word, position) => (position === 0 || word.attached ? "" : " ");

export const joined = (words) => words.map((word, i) => spaceBefore(word, i) + word.word).join("");

export class Words {
  all = [];
  // Lists of final words.
  utterances = [];
  #finalCount = 0;

  // Replaces the partial words, and gives the new ones.
  take({ final, words }) {
    this.all.length = this.#finalCount;
    const taken = words.map((word, i) => ({ ...word, final, index: this.#finalCount + i }));
    for (const word of taken) this.all.push(word);
    if (final && taken.length > 0) {
      this.utterances.push(taken);
      this.#finalCount = this.all.length;
    }
    return taken;
  }

  // The index of the first word that ends after this time.
  indexAt(seconds) {
    let [low, high] = [0, this.all.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.all[middle].end > seconds) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
