// What the microphone has heard, as a WAV file to play back.

// A browser may move blobs to the disk, so hours need little memory.
const CHUNKS_IN_A_BLOB = 100;
const HEADER_BYTES = 44;

export class Recording {
  #rate;
  #blobs = [];
  #chunks = [];
  #bytes = 0;
  #wav = null;

  constructor(rate) {
    this.#rate = rate;
  }

  get seconds() {
    return this.#bytes / 2 / this.#rate;
  }

  add(samples) {
    this.#wav = null;
    this.#bytes += samples.byteLength;
    this.#chunks.push(samples);
    if (this.#chunks.length === CHUNKS_IN_A_BLOB) this.#blobs.push(new Blob(this.#chunks.splice(0)));
  }

  // The same blob until more is added.
  wav() {
    if (this.#wav) return this.#wav;
    const size = Math.min(this.#bytes, 2 ** 32 - HEADER_BYTES);
    const numbers = (...values) => new Uint32Array(values);
    const pair = (first, second) => first | (second << 16);
    const [pcm, channels, frameBytes, bits] = [1, 1, 2, 16];
    const header = [
      ...["RIFF", numbers(size + HEADER_BYTES - 8), "WAVEfmt "],
      numbers(16, pair(pcm, channels), this.#rate, this.#rate * frameBytes, pair(frameBytes, bits)),
      ...["data", numbers(size)],
    ];
    this.#wav = new Blob([...header, ...this.#blobs, ...this.#chunks], { type: "audio/wav" });
    return this.#wav;
  }
}
