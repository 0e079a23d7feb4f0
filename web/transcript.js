// The words as text. They are one stop for Tab, and the arrow keys move among them.
import { $, element, Follower, setText } from "./dom.js";
import { clock } from "./format.js";
import { classesOf, describe, spaceBefore } from "./words.js";

export class Transcript {
  #box;
  #follower;
  #spans = [];
  #open = null; // the row of the partial result
  #tabStop = 0;
  #playing = null;

  // Both callbacks get a word's index.
  constructor(box, { onChoose, onFocus }) {
    this.#box = box;
    this.#follower = new Follower(box);
    const onWord = (type, act) =>
      box.addEventListener(type, (event) => {
        const index = event.target.dataset.index;
        if (index !== undefined) act(Number(index), event);
      });
    onWord("click", onChoose);
    onWord("focusin", (index) => {
      this.#setTabStop(index);
      onFocus(index);
    });
    onWord("keydown", (index, event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const target = this.#indexAfterKey(index, event.key);
      if (event.key === "Enter" || event.key === " ") onChoose(index);
      else if (target === undefined) return;
      else this.#spans[target]?.focus();
      event.preventDefault();
    });
  }

  clear() {
    this.#box.replaceChildren();
    this.#spans = [];
    this.#open = null;
    this.#tabStop = 0;
    this.#follower.follow();
  }

  // The elements of earlier partial words are used again, so that the focus and a click survive.
  show(words, final) {
    if (words.length === 0 && !this.#open) return;
    this.#open ??= this.#box.appendChild(
      element("div", { class: "utterance" }, element("time"), element("p", { dir: "auto" })),
    );
    const line = $("p", this.#open);
    while (line.children.length > words.length) {
      const span = this.#spans.pop();
      if (span === document.activeElement) this.#spans.at(-1)?.focus();
      span.previousSibling.remove();
      span.remove();
    }
    words.forEach((word, position) => this.#showWord(word, position, line));
    if (words.length === 0) this.#open.remove();
    else setText($("time", this.#open), clock(words[0].start));
    if (final || words.length === 0) this.#open = null;
    this.#setTabStop(Math.max(0, Math.min(this.#tabStop, this.#spans.length - 1)));
    this.#follower.grew();
  }

  markPlaying(index) {
    this.#playing?.classList.remove("playing");
    this.#playing = this.#spans[index];
    this.#playing?.classList.add("playing");
  }

  #showWord(word, position, line) {
    if (!this.#spans[word.index]) {
      const made = element("span", { role: "button", tabindex: -1, "data-index": word.index });
      this.#spans.push(made);
      line.append("", made);
    }
    const span = this.#spans[word.index];
    span.previousSibling.data = spaceBefore(word, position);
    span.className = `word ${classesOf(word)}`;
    span.title = describe(word);
    setText(span, word.word);
  }

  #setTabStop(index) {
    this.#spans[this.#tabStop]?.setAttribute("tabindex", -1);
    this.#tabStop = index;
    this.#spans[index]?.setAttribute("tabindex", 0);
  }

  #indexAfterKey(index, key) {
    const row = this.#spans[index].closest(".utterance");
    const firstOf = (other) => (other ? Number($(".word", other).dataset.index) : index);
    const forward = getComputedStyle($("p", row)).direction === "rtl" ? -1 : 1;
    return {
      ArrowRight: index + forward,
      ArrowLeft: index - forward,
      ArrowDown: firstOf(row.nextElementSibling),
      ArrowUp: firstOf(row.previousElementSibling),
      Home: 0,
      End: this.#spans.length - 1,
    }[key];
  }
}
