// Sends a file to a speech model. The server decodes it, and gives back its sound to play.
import { soundOf, Stream } from "./stream.js";

const PIECE_BYTES = 1 << 19;
const PIECES_IN_FLIGHT = 8;

export class FileFeed {
  #stream = null;

  // `onSound` gets pieces and their rate, `onRead` the duration and the channels, and `onResult`
  // each result and its channel.
  async run(file, opening, { onSent, onSound, onRead, onResult }) {
    if (file.size === 0) throw new Error(`${file.name} is empty. Choose a recording.`);
    let read = false;
    const take = (message) => {
      if ("audio_output" in message) onSound(soundOf(message), message.sample_rate);
      if ("duration" in message) onRead(message);
      if (message.result) onResult(message.result, message.channel);
      read ||= "duration" in message;
    };
    const stream = (this.#stream = new Stream(opening, take, { path: "parley/file", fileName: file.name }));
    const unreadable = () => {
      throw new Error(`${file.name} cannot be read. It may be a folder, or it has been moved.`);
    };
    const feed = async () => {
      for (let at = 0; at < file.size; at += PIECE_BYTES) {
        const piece = await file.slice(at, at + PIECE_BYTES).arrayBuffer().catch(unreadable);
        if (!(await stream.hasRoom(PIECES_IN_FLIGHT))) return;
        stream.send(piece);
        onSent((at + piece.byteLength) / file.size);
      }
      while ((await stream.hasRoom(1)) && !read) stream.operate("sound");
      stream.operate("end");
    };
    feed().catch((error) => stream.abort(error));
    await stream.finished;
  }

  stop() {
    this.#stream?.abort();
  }
}
