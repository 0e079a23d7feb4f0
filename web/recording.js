// The sound that the model has heard, as a WAV file to play back, and its video if it has one.
import { keepMedia, readMedia } from "./shelf.js";
import { newId } from "./store.js";

// A browser may move blobs to the disk, so hours need little memory.
const SECONDS_IN_A_BLOB = 10;
const MAX_KEPT_VIDEO_BYTES = 1 << 30;
const HEADER_BYTES = 44;

export class Recording {
  id;
  rate;
  video = null;
  #blobs = [];
  #chunks = [];
  #bytes = 0;
  #kept = null; // how many blobs are saved, once they are to be
  #wav = null;

  constructor(rate, id = newId()) {
    this.rate = rate;
    this.id = id;
  }

  static async load({ rate, id }) {
    const recording = new Recording(rate, id);
    for (const { sound, video } of await readMedia(id)) {
      if (sound) recording.#blobs.push(sound);
      recording.#bytes += sound?.size ?? 0;
      recording.video ??= video;
    }
    return recording;
  }

  get seconds() {
    return this.#bytes / 2 / this.rate;
  }

  add(samples) {
    this.#wav = null;
    this.#bytes += samples.byteLength;
    this.#chunks.push(samples);
    if (this.#chunks.length * samples.length >= SECONDS_IN_A_BLOB * this.rate) this.flush();
  }

  // Saves it from now on.
  keep() {
    if (this.#kept !== null) return;
    this.#kept = 0;
    this.flush();
    if (this.video?.size <= MAX_KEPT_VIDEO_BYTES) keepMedia(this.id, "video", { video: this.video });
  }

  flush() {
    if (this.#chunks.length > 0) this.#blobs.push(new Blob(this.#chunks.splice(0)));
    for (; this.#kept !== null && this.#kept < this.#blobs.length; ++this.#kept) {
      keepMedia(this.id, this.#kept, { sound: this.#blobs[this.#kept] });
    }
  }

  // The same blob until more is added, or null if there is no sound.
  wav() {
    if (this.#wav || this.#bytes === 0) return this.#wav;
    const size = Math.min(this.#bytes, 2 ** 32 - HEADER_BYTES);
    const numbers = (...values) => new Uint32Array(values);
    const pair = (first, second) => first | (second << 16);
    const [pcm, channels, frameBytes, bits] = [1, 1, 2, 16];
    const header = [
      ...["RIFF", numbers(size + HEADER_BYTES - 8), "WAVEfmt "],
      numbers(16, pair(pcm, channels), this.rate, this.rate * frameBytes, pair(frameBytes, bits)),
      ...["data", numbers(size)],
    ];
    this.#wav = new Blob([...header, ...this.#blobs, ...this.#chunks], { type: "audio/wav" });
    return this.#wav;
  }
}
