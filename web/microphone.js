// Speaking into a model: the microphone, joined to a stream.
import { unreachable } from "./errors.js";
import { Stream } from "./stream.js";

const SPEECH_RATE = 16000;
const FLUSH_WAIT_MS = 2000;
const QUIETEST_DB = 60;

const REFUSALS = {
  NotAllowedError: "The microphone was refused. Allow it in this site’s settings, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone cannot be read. Close other programs that use it.",
};

function levelOf(samples) {
  const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1);
  return 1 + (20 * Math.log10(peak / 32768)) / QUIETEST_DB;
}

export class Microphone {
  // Null until the user has allowed the microphone.
  stream = null;

  #meter;
  #talks;
  #sentSeconds = 0;
  #sentAt = 0;
  #context = null;
  #input = null;
  #capture = null;
  #flushed = () => {};
  #stopped;
  #stop;

  // If it `talks`, the model's voice must not be heard, and a turn's end must be seen at once.
  constructor(meter, talks = false) {
    this.#talks = talks;
    this.#meter = meter;
    this.#stopped = new Promise((resolve) => (this.#stop = resolve));
  }

  // Resolves once `stop` was called and the model has answered everything.
  async run(opening, { onStart, onAudio, onMessage }) {
    try {
      const opened = this.#open();
      if (!(await Promise.race([opened.then(() => true), this.#stopped]))) {
        // The browser's question may still be answered.
        return void opened.catch(() => {}).then(() => this.#close());
      }
      const rate = this.#context.sampleRate;
      const parameters = { ...opening.parameters, encoding: "pcm_s16le", sample_rate: rate };
      this.stream = new Stream({ ...opening, parameters }, onMessage);
      this.#capture.port.onmessage = ({ data: samples }) => {
        if (!samples) return this.#flushed();
        this.#meter.value = levelOf(samples);
        this.stream.send(samples);
        this.#sentSeconds += samples.length / rate;
        this.#sentAt = performance.now();
        onAudio?.(samples);
      };
      this.#meter.hidden = false;
      onStart(rate);
      await this.#listen();
    } finally {
      this.#close();
    }
  }

  // The seconds that have passed since this time of the stream.
  since(seconds) {
    return this.#sentSeconds - seconds + (performance.now() - this.#sentAt) / 1000;
  }

  stop() {
    this.#stop(false);
  }

  async #listen() {
    const [track] = this.#input.getTracks();
    const lost = new Promise((resolve) => (track.onended = () => resolve(true)));
    const wasLost = await Promise.race([this.#stopped, lost, this.stream.finished]);
    await new Promise((resolve) => {
      this.#flushed = resolve;
      this.#capture.port.postMessage("stop");
      setTimeout(resolve, FLUSH_WAIT_MS);
    });
    this.#close();
    this.stream.operate("end");
    await this.stream.finished;
    if (wasLost) throw new Error("The microphone was disconnected.");
  }

  async #open() {
    if (!isSecureContext) {
      throw new Error(
        "Browsers give the microphone only to secure pages. Open the console on localhost, " +
          "such as through an SSH tunnel, or over HTTPS.",
      );
    }
    await this.#prepare({ sampleRate: SPEECH_RATE });
    // Filters that please the ear cost a recogniser words.
    const audio = { echoCancellation: this.#talks, noiseSuppression: false };
    this.#input = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(REFUSALS[error.name] ?? `The microphone failed: ${error.message}.`);
    });
    const connect = () => this.#context.createMediaStreamSource(this.#input).connect(this.#capture);
    try {
      connect();
    } catch {
      // Some browsers cannot resample a microphone, so the server does.
      this.#context.close();
      await this.#prepare({});
      connect();
    }
    await this.#context.resume();
  }

  async #prepare(options) {
    const context = (this.#context = new AudioContext(options));
    await context.audioWorklet.addModule(new URL("capture_worklet.js", import.meta.url)).catch(() => {
      throw unreachable();
    });
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const processorOptions = { seconds: this.#talks ? 0.02 : 0.1 };
    this.#capture = new AudioWorkletNode(context, "capture", { ...mono, processorOptions });
  }

  #close() {
    this.#meter.hidden = true;
    for (const track of this.#input?.getTracks() ?? []) track.stop();
    if (this.#capture) this.#capture.port.onmessage = null;
    this.#context?.close().catch(() => {});
  }
}
