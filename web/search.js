// Finds a word or a phrase in the transcript, whatever its case, accents and punctuation.
import { $, setText } from "./dom.js";
import { spaceBefore } from "./words.js";

const folded = (text) => text.normalize("NFKD").replace(/[\p{M}\p{P}]/gu, "").toLowerCase();

// Each is the list of words that it touches.
function matchesOf(query, words) {
  const parts = words.map((word, i) => spaceBefore(word, i) + folded(word.word));
  const text = parts.join("");
  const owners = parts.flatMap((part, i) => Array(part.length).fill(i));
  const found = [];
  for (let at = text.indexOf(query); at >= 0; at = text.indexOf(query, at + query.length)) {
    found.push(words.slice(owners[at], owners[at + query.length - 1] + 1));
  }
  return found;
}

export class Search {
  #field;
  #count;
  #transcript;
  #words = null;
  #matches = [];
  #current = 0;

  // `onFind` gets the first word of the match that is gone to.
  constructor(form, transcript, onFind) {
    this.#field = $("input", form);
    this.#count = $("output", form);
    this.#transcript = transcript;
    const go = (index) => {
      this.#current = index;
      this.update(this.#words);
      const [word] = this.#matches[this.#current] ?? [];
      if (!word) return;
      transcript.choose(word);
      onFind(word);
    };
    form.onsubmit = (event) => event.preventDefault();
    this.#field.oninput = () => go(0);
    this.#field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      go(this.#current + (event.shiftKey ? this.#matches.length - 1 : 1));
    };
  }

  update(words) {
    this.#words = words;
    for (const word of this.#matches.flat()) this.#transcript.spanOf(word).classList.remove("match", "current");
    const query = folded(this.#field.value).trim().replace(/\s+/g, " ");
    // A phrase may run on into its channel's next utterance.
    const channels = query ? [...Map.groupBy(words.utterances, ({ channel }) => channel).values()] : [];
    this.#matches = channels
      .flatMap((utterances) => matchesOf(query, utterances.flatMap((utterance) => utterance.words)))
      .sort(([a], [b]) => a.start - b.start);
    const count = this.#matches.length;
    this.#current = this.#current % count || 0;
    const mark = (match, name) => match.forEach((word) => this.#transcript.spanOf(word).classList.add(name));
    mark(this.#matches.flat(), "match");
    mark(this.#matches[this.#current] ?? [], "current");
    setText(this.#count, !query ? "" : count > 0 ? `${this.#current + 1} of ${count}` : "None");
  }
}
