// Plays an answer's sound as it comes.

// The server sends only a little ahead, so a start waits this long for a late piece.
const LEAD_SECONDS = 0.04;

export class Speaker {
  // Pieces of another rate than the context's would be converted one by one, and click.
  static RATE = 24000;

  // It is made in a click, since a browser lets nothing else begin to play.
  #context = new AudioContext({ sampleRate: Speaker.RATE });
  #sources = new Set();
  #end = 0;

  // Gives the seconds until the piece is heard.
  play(samples, rate) {
    const context = this.#context;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    const start = this.#end > context.currentTime ? this.#end : context.currentTime + LEAD_SECONDS;
    source.connect(context.destination);
    source.onended = () => this.#sources.delete(source);
    source.start(start);
    this.#sources.add(source);
    this.#end = start + buffer.duration;
    return start - context.currentTime + (context.outputLatency ?? 0);
  }

  silence() {
    for (const source of this.#sources) source.stop();
    this.#end = 0;
  }

  close() {
    this.#context.close();
  }
}
