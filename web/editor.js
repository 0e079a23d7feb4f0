// A transcript on the screen: its words, timeline, player, corrections and downloads.
import { $, download, enable } from "./dom.js";
import { exported } from "./exports.js";
import { Player } from "./player.js";
import { Screen } from "./screen.js";
import { Search } from "./search.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { showWarnings } from "./warnings.js";
import { Words } from "./words.js";

const CAPTIONS_AFTER_MS = 300;

export const newWork = (fields = {}) => ({
  title: "",
  words: new Words(),
  warnings: [],
  languages: [],
  recording: null,
  seconds: 0,
  whole: false,
  ...fields,
});

export class Editor {
  work = newWork();

  #notice;
  #onChange;
  #player;
  #screen;
  #timeline;
  #transcript;
  #search;
  #captionTimer = null;
  #downloads = document.querySelectorAll("[data-format]");

  // `onChange` is called after each correction.
  constructor(view, notice, onChange) {
    [this.#notice, this.#onChange] = [notice, onChange];
    const hear = (part) => this.#hear(part);
    const reveal = ({ start, end }) => this.#timeline.reveal(start, end);
    this.#timeline = new Timeline($("#timeline"), $("#overview"), hear);
    this.#player = new Player($("#player"), (seconds, part) => this.#showPlaying(seconds, part));
    this.#screen = new Screen($("#screen"), $("#player"));
    this.#transcript = new Transcript($("#transcript"), {
      onChoose: hear,
      onFocus: reveal,
      onCorrect: (utterance, position, text, takenBack) => {
        // What Escape leaves out can be redone, but not at the cost of earlier corrections.
        if (takenBack && this.work.words.canRedo) return;
        this.work.words.correct(utterance, position, text);
        if (takenBack) this.work.words.undo();
        this.#corrected(utterance);
      },
    });
    this.#search = new Search($("#search"), this.#transcript, reveal);
    this.#search.update(this.work.words);
    $("#correct").onclick = () => this.#transcript.editChosen();
    $("#undo-correction").onclick = () => this.#step("undo");
    $("#redo-correction").onclick = () => this.#step("redo");
    addEventListener("keydown", (event) => view.hidden || $("dialog[open]") || this.#press(event));
    addEventListener("hashchange", () => $("#player").pause());
    $("#player").addEventListener("seeked", ({ target }) => target.paused && this.#showPlace(target.currentTime));
    for (const button of this.#downloads) button.onclick = () => this.#download(button.dataset.format);
    // Before the shelf's own listener, which saves the correction.
    addEventListener("pagehide", () => this.#transcript.finishEditing(), { capture: true });
  }

  open(work, live = false) {
    this.#transcript.finishEditing();
    this.work = work;
    this.#transcript.reset(work.words, live);
    this.#timeline.reset(work, live);
    this.#player.reset(() => work.recording?.wav());
    if (!live) this.showRecording();
    else this.#screen.show(null);
    this.showWarnings();
    this.update();
  }

  finishEditing() {
    this.#transcript.finishEditing();
  }

  showRecording() {
    this.#player.load();
    this.#screen.show(this.work.recording?.video);
    this.#captionSoon();
  }

  showWarnings() {
    showWarnings(this.work.warnings, (place) => this.#hear(place));
  }

  // The utterance, if there is one, is new or has other words.
  update(utterance = null) {
    const { words } = this.work;
    if (utterance) {
      this.#transcript.show(utterance);
      this.#captionSoon();
    }
    this.#timeline.update();
    this.#search.update(words);
    const any = words.all.length > 0;
    for (const button of [...this.#downloads, $("#correct")]) enable(button, any, $("#transcript"));
    enable($("#undo-correction"), words.canUndo, $("#transcript"));
    enable($("#redo-correction"), words.canRedo, $("#transcript"));
  }

  #hear(part) {
    this.#timeline.reveal(part.start, part.end);
    this.#player.play(part).catch((error) => this.#notice.show(error));
  }

  #showPlaying(seconds, part) {
    this.#transcript.markPlaying(seconds === null ? undefined : (part ?? this.work.words.at(seconds)));
    if (seconds !== null) this.#timeline.showPlayhead(seconds);
  }

  #showPlace(seconds) {
    const { words } = this.work;
    const word = words.at(seconds) ?? words.all[words.indexAfter(seconds)] ?? words.all.at(-1);
    if (word) this.#transcript.reveal(word);
    this.#timeline.showPlayhead(seconds);
  }

  #corrected(utterance) {
    this.update(utterance);
    this.#onChange();
  }

  // "undo" or "redo".
  #step(direction) {
    this.#transcript.finishEditing();
    const { words } = this.work;
    if (!(direction === "undo" ? words.canUndo : words.canRedo)) return;
    const place = words[direction]();
    this.#corrected(place.utterance);
    this.#transcript.focus(place);
  }

  #press(event) {
    if (!(event.ctrlKey || event.metaKey) || event.target.matches("input, textarea")) return;
    if (this.work.title === "") return;
    const key = event.key.toLowerCase();
    if (key === "z" || key === "y") this.#step(key === "y" || event.shiftKey ? "redo" : "undo");
    else if (key === "f") $("#search input").focus();
    else return;
    event.preventDefault();
  }

  async #download(format) {
    const { work } = this;
    try {
      download(`${work.title.replace(/(?<=.)\.\w+$/, "")}.${format}`, await exported(format, work));
    } catch (error) {
      error.message += " The transcript is kept in this browser, and Text needs no server.";
      this.#notice.show(error);
    }
  }

  #captionSoon() {
    if (!this.#screen.shown) return;
    this.#captionTimer ??= setTimeout(async () => {
      const { work } = this;
      this.#captionTimer = null;
      // Without a server the captions stay as they are, and the page says that it is offline.
      const vtt = await exported("vtt", work).catch(() => null);
      if (vtt && work === this.work) this.#screen.caption(vtt);
    }, CAPTIONS_AFTER_MS + this.work.words.all.length / 10);
  }
}
