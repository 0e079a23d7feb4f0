// On the audio thread: turns the microphone into 16-bit chunks.

class Capture extends AudioWorkletProcessor {
  #samples;
  #count = 0;
  #running = true;

  // Any message stops it. The rest of the audio follows, and then null.
  constructor({ processorOptions: { seconds } }) {
    super();
    this.#samples = new Int16Array(Math.round(sampleRate * seconds));
    this.port.onmessage = () => {
      this.#running = false;
      this.#flush();
      this.port.postMessage(null);
    };
  }

  #flush() {
    if (this.#count > 0) this.port.postMessage(this.#samples.slice(0, this.#count));
    this.#count = 0;
  }

  process([[channel = []]]) {
    if (!this.#running) return false;
    for (const sample of channel) {
      this.#samples[this.#count++] = Math.round(Math.max(-1, Math.min(1, sample)) * 32767);
      if (this.#count === this.#samples.length) this.#flush();
    }
    return true;
  }
}

registerProcessor("capture", Capture);
