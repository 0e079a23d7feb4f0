// Sends a file to a speech model. The server decodes it, since it knows more formats than browsers.
import { Stream } from "./stream.js";

const PIECE_BYTES = 1 << 18;
const PIECES_IN_FLIGHT = 8;

// The server holds an encoded file whole, but hears plain WAV as it comes, whatever its size.
async function isPlainWav(file) {
  const head = new Uint8Array(await file.slice(0, 36).arrayBuffer());
  const text = String.fromCharCode(...head);
  const [pcm, float] = [1, 3];
  return /^RIFF....WAVEfmt /s.test(text) && [pcm, float].includes(head[20]) && head[21] === 0;
}

export class FileFeed {
  #stream = null;
  #stopped = false;

  async run(file, model, { onSent, onResult }) {
    const unreadable = () => {
      throw new Error(`${file.name} cannot be read. It may be a folder, or it has been moved.`);
    };
    const raw = await isPlainWav(file).catch(unreadable);
    if (file.size === 0) throw new Error(`${file.name} is empty. Choose a recording.`);
    if (this.#stopped) return;
    const parameters = { segments: true, live: false, encoding: raw ? "pcm_s16le" : "file" };
    const stream = (this.#stream = new Stream({ model, parameters }, onResult));
    const feed = async () => {
      for (let at = 0; at < file.size; at += PIECE_BYTES) {
        const piece = await file.slice(at, at + PIECE_BYTES).arrayBuffer().catch(unreadable);
        if (!(await stream.hasRoom(PIECES_IN_FLIGHT))) return;
        stream.send(piece);
        onSent((at + piece.byteLength) / file.size);
      }
      stream.operate("end");
    };
    feed().catch((error) => stream.abort(error));
    await stream.finished.catch((error) => {
      // The server knows the file only by the name of its tensor.
      if (!error.cause?.startsWith("AUDIO")) throw error;
      throw new Error(`${error.cause.replace("AUDIO", () => file.name)}.`);
    });
  }

  stop() {
    this.#stopped = true;
    this.#stream?.abort();
  }
}
