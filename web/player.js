// Plays a recording, or one part of it, such as a word.

// Word times are a little rough, and a clipped word is hard to make out.
const MARGIN_SECONDS = 0.04;

export class Player {
  #audio;
  #source = () => null;
  #loaded = null;
  #word = null;
  #timer;
  #frame;

  // `onTime` gets the position while it plays, with the word if only one is played; then null.
  constructor(audio, onTime) {
    this.#audio = audio;
    const tell = () => {
      onTime(audio.currentTime, this.#word);
      this.#frame = requestAnimationFrame(tell);
    };
    audio.onplaying = () => {
      cancelAnimationFrame(this.#frame);
      tell();
      this.#pauseAfterWord();
    };
    audio.onpause = audio.onemptied = () => {
      if (!audio.paused) return;
      cancelAnimationFrame(this.#frame);
      this.#word = null;
      onTime(null);
    };
    audio.onerror = () => (audio.hidden = true);
  }

  // `source` gives the audio so far, as a blob, if there is any.
  reset(source) {
    this.#source = source;
    this.#loaded = null;
    this.#audio.hidden = true;
    this.#audio.pause();
  }

  // Shows the controls.
  load() {
    const blob = this.#source();
    if (!blob || blob === this.#loaded) return;
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL((this.#loaded = blob));
    this.#audio.hidden = false;
  }

  async play(word) {
    this.load();
    if (!this.#loaded) throw new Error("This browser has not kept the sound of that transcript.");
    this.#word = word;
    this.#audio.currentTime = Math.max(0, word.start - MARGIN_SECONDS);
    await this.#audio.play().catch((error) => {
      if (error.name !== "AbortError") throw new Error("This browser cannot play that recording.");
    });
  }

  // The element's own time events come too seldom for a word.
  #pauseAfterWord() {
    clearTimeout(this.#timer);
    if (!this.#word || this.#audio.paused) return;
    const left = this.#word.end + MARGIN_SECONDS - this.#audio.currentTime;
    if (left <= 0) this.#audio.pause();
    else this.#timer = setTimeout(() => this.#pauseAfterWord(), Math.min(left * 1000, 50));
  }
}
