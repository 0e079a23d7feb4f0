// One sequence of a speech or voice model, over the WebSocket /parley/stream or /parley/file.
import { request } from "./api.js";
import { apiKey } from "./api_key.js";
import { busy, connectionLost, failure, plain } from "./errors.js";

const MAX_UNSENT_BYTES = 16 << 20;
const BASE64URL = { "+": "-", "/": "_", "=": "" };

// Resolves to null if it cannot be opened. A browser lets a WebSocket set no header, so the key
// goes as a subprotocol.
function connect(path) {
  const url = new URL(path, document.baseURI);
  url.protocol = url.protocol.replace("http", "ws");
  const key = btoa(apiKey()).replace(/[+/=]/g, (sign) => BASE64URL[sign]);
  const socket = new WebSocket(url, key ? ["parley", `parley-key.${key}`] : ["parley"]);
  return new Promise((resolve) => {
    socket.onopen = () => resolve(socket);
    socket.onclose = () => resolve(null);
  });
}

// A page is not told why a handshake failed, but a plain request finds out, and asks for a key.
async function connectOrExplain(path) {
  let socket = await connect(path);
  if (!socket) {
    await request("v1/models");
    socket = await connect(path);
  }
  if (socket) return socket;
  throw new Error(
    "The server answers, but a WebSocket cannot be opened. A proxy in between must pass them on.",
  );
}

// The 16-bit samples of a message's `audio_output`.
export function soundOf({ audio_output: base64 }) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) bytes[i] = text.charCodeAt(i);
  return new Int16Array(bytes.buffer);
}

export class Stream {
  // Resolves once the end is answered or the stream is aborted, and rejects on any fault.
  finished;

  #socket = null;
  #early = [];
  #unanswered = 0;
  #closed = false;
  #wake = () => {};
  #settle;

  // `onMessage` gets each of the server's messages but an error.
  constructor(opening, onMessage, { path = "parley/stream", fileName = "" } = {}) {
    this.finished = new Promise((resolve, reject) => {
      this.#settle = (error) => (error ? reject(error) : resolve());
    });
    this.send(JSON.stringify(opening));
    connectOrExplain(path).then(
      (socket) => this.#attach(socket, onMessage, fileName),
      (error) => this.abort(error),
    );
  }

  #attach(socket, onMessage, fileName) {
    if (this.#closed) return socket.close();
    this.#socket = socket;
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      const { code, error } = message;
      if (this.#closed) return;
      if (error) return this.abort(code === "UNAVAILABLE" ? busy() : failure(plain(error, fileName)));
      if (message.answered) --this.#unanswered;
      onMessage(message);
      this.#wake();
    };
    socket.onclose = ({ code, reason }) => {
      if (code === 1000 && this.#unanswered === 0 && !reason) return this.abort();
      this.abort(connectionLost());
    };
    for (const message of this.#early.splice(0)) socket.send(message);
  }

  send(message) {
    if (this.#closed) return;
    ++this.#unanswered;
    if (!this.#socket) return void this.#early.push(message);
    if (this.#socket.bufferedAmount <= MAX_UNSENT_BYTES) return this.#socket.send(message);
    this.abort(new Error("The server or the network is too slow for live audio. Try again later."));
  }

  // "finalize", "cancel", "sound" or "end".
  operate(op) {
    this.send(JSON.stringify({ op }));
  }

  // Waits until fewer than `count` messages are unanswered. False if the stream is over.
  async hasRoom(count) {
    while (!this.#closed && this.#unanswered >= count) {
      await new Promise((resolve) => (this.#wake = resolve));
    }
    return !this.#closed;
  }

  // The server then drops the stream's work.
  abort(error) {
    this.#closed = true;
    this.#socket?.close();
    this.#settle(error);
    this.#wake();
  }
}
