// The words as text. They are one stop for Tab, the arrow keys move among them, and typing corrects.
import { $, element, Follower, setText } from "./dom.js";
import { clock } from "./format.js";
import { classesOf, describe, spaceBefore } from "./words.js";

// Playback leaves the scrolling alone for this long after the reader's own.
const READER_MS = 3000;

export class Transcript {
  #box;
  #follower;
  #hooks;
  #words;
  #rows = new Map(); // by utterance
  #spans = new WeakMap(); // by word
  #places = new WeakMap(); // by span
  #tabStop = null;
  #playing = null;
  #revealing = 0;
  #scrolledAt = -Infinity;
  #endEditing = null;

  // `onChoose` and `onFocus` get a word. `onCorrect` gets an utterance, a position and a text, and
  // whether the correction is taken back at once.
  constructor(box, hooks) {
    this.#box = box;
    this.#hooks = hooks;
    this.#follower = new Follower(box);
    const onWord = (type, act) =>
      box.addEventListener(type, (event) => {
        const place = this.#places.get(event.target);
        if (place) act(event.target, place.utterance.words[place.position], event);
      });
    onWord("click", (_, word) => hooks.onChoose(word));
    onWord("dblclick", (span) => this.#edit(span));
    onWord("focusin", (span, word) => {
      this.#setTabStop(span);
      hooks.onFocus(word);
    });
    onWord("keydown", (span, word, event) => this.#press(span, word, event));
    for (const type of ["wheel", "touchmove", "pointerdown"]) {
      box.addEventListener(type, () => (this.#scrolledAt = performance.now()), { passive: true });
    }
  }

  // If it is `live`, its end stays in sight.
  reset(words, live = false) {
    this.#words = words;
    this.#box.replaceChildren();
    this.#rows.clear();
    this.#tabStop = null;
    for (const utterance of words.utterances) this.#fill(utterance, this.#box.appendChild(this.#newRow(utterance)));
    this.#follower.follow(live);
    this.#box.scrollTop = 0;
  }

  show(utterance) {
    if (!this.#rows.has(utterance)) {
      const { utterances } = this.#words;
      const next = this.#rows.get(utterances[utterances.lastIndexOf(utterance) + 1]);
      this.#box.insertBefore(this.#newRow(utterance), next ?? null);
    }
    this.#fill(utterance, this.#rows.get(utterance));
    if (this.#words.isOpen(utterance)) this.#follower.grew();
  }

  // The nearest word gets the focus.
  focus({ utterance, position }) {
    const word = utterance.words[Math.min(position, utterance.words.length - 1)];
    (this.#spans.get(word) ?? this.#box).focus();
  }

  // Corrects the word that was last chosen.
  editChosen() {
    if (this.#tabStop) this.#edit(this.#tabStop);
  }

  finishEditing() {
    this.#endEditing?.();
  }

  spanOf(word) {
    return this.#spans.get(word);
  }

  // Rows get their true height only in sight, so a long way takes several frames.
  reveal(word, tries = 4) {
    cancelAnimationFrame(this.#revealing);
    const [span, box] = [this.#spans.get(word).getBoundingClientRect(), this.#box.getBoundingClientRect()];
    if (span.top < box.top || span.bottom > box.bottom) this.#box.scrollTop += span.top - box.top - box.height / 3;
    if (tries > 0) this.#revealing = requestAnimationFrame(() => this.reveal(word, tries - 1));
  }

  // Makes it the word that Tab reaches, and that is corrected.
  choose(word) {
    this.#setTabStop(this.#spans.get(word));
    this.reveal(word);
  }

  markPlaying(word) {
    const span = this.#spans.get(word);
    this.#playing?.classList.remove("playing");
    this.#playing = span;
    span?.classList.add("playing");
    if (span && !this.#endEditing && performance.now() - this.#scrolledAt > READER_MS) this.reveal(word);
  }

  #newRow(utterance) {
    const label = utterance.channel ? [element("b", { title: "Channel" }, utterance.channel)] : [];
    const row = element("div", { class: "utterance" }, element("time"), ...label, element("p", { dir: "auto" }));
    this.#rows.set(utterance, row);
    return row;
  }

  // The elements of earlier words are used again, so that the focus and a click survive.
  #fill(utterance, row) {
    const { words } = utterance;
    const line = $("p", row);
    while (line.children.length > words.length) {
      const span = line.lastElementChild;
      if (span === document.activeElement) (span.previousElementSibling ?? this.#box).focus();
      span.previousSibling.remove();
      span.remove();
    }
    words.forEach((word, position) => {
      if (!line.children[position]) line.append("", element("span", { role: "button", tabindex: -1 }));
      const span = line.children[position];
      span.previousSibling.data = spaceBefore(word, position);
      span.className = `word ${classesOf(word)}`;
      span.title = describe(word);
      setText(span, word.word);
      this.#spans.set(word, span);
      this.#places.set(span, { utterance, position });
    });
    row.hidden = words.length === 0;
    setText($("time", row), clock(utterance.start));
    if (!this.#tabStop?.isConnected) this.#setTabStop($(".word", this.#box));
  }

  #setTabStop(span) {
    this.#tabStop?.setAttribute("tabindex", -1);
    this.#tabStop = span;
    span?.setAttribute("tabindex", 0);
  }

  #press(span, word, event) {
    const { key } = event;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const target = this.#spanAfterKey(span, key);
    if (key === "Enter" || key === " ") this.#hooks.onChoose(word);
    else if (key === "F2") this.#edit(span);
    else if (key === "Delete" || key === "Backspace") this.#correct(span, "", { refocus: true });
    // The key goes on into the field, where punctuation is added and anything else replaces.
    else if ([...key].length === 1) return this.#edit(span, /[,.;:!?]/.test(key));
    else if (target === undefined) return;
    else target?.focus();
    event.preventDefault();
  }

  #spanAfterKey(span, key) {
    if (!/^(Arrow|Home|End)/.test(key)) return undefined;
    const spans = [...this.#box.querySelectorAll(".word")];
    const index = spans.indexOf(span);
    const line = span.parentElement;
    const forward = getComputedStyle(line).direction === "rtl" ? -1 : 1;
    const target = {
      ArrowRight: spans[index + forward],
      ArrowLeft: spans[index - forward],
      ArrowDown: spans[spans.indexOf(line.lastElementChild) + 1],
      ArrowUp: spans[spans.indexOf(line.firstElementChild) - 1]?.parentElement.firstElementChild,
      Home: spans[0],
      End: spans.at(-1),
    }[key];
    return target ?? null;
  }

  #correct(span, text, { refocus, takenBack = false }) {
    const place = this.#places.get(span);
    const { utterance, position } = place;
    if (this.#words.isOpen(utterance)) return;
    if (text.trim() !== utterance.words[position].word) this.#hooks.onCorrect(utterance, position, text, takenBack);
    if (refocus) this.focus(place);
  }

  #edit(span, appends = false) {
    if (this.#endEditing || this.#words.isOpen(this.#places.get(span).utterance)) return;
    const old = span.textContent;
    const field = element("input", { "aria-label": `Correct “${old}”`, maxlength: 1000, autocapitalize: "off" });
    field.value = old;
    const end = (how = {}) => {
      if (this.#endEditing !== end) return;
      this.#endEditing = null;
      span.replaceChildren(old);
      this.#correct(span, field.value, how);
    };
    this.#endEditing = end;
    field.onblur = () => document.hasFocus() && end();
    field.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      end({ refocus: true, takenBack: event.key === "Escape" });
    };
    span.replaceChildren(field);
    field.focus();
    field.setSelectionRange(appends ? old.length : 0, old.length);
  }
}
