// One sequence of a speech or voice model, over the WebSocket /parley/stream.
import { CONNECTION_LOST, request, unavailable } from "./api.js";
import { apiKey } from "./api_key.js";
import { sentence } from "./format.js";

const MAX_UNSENT_BYTES = 16 << 20;
const BASE64URL = { "+": "-", "/": "_", "=": "" };

// Resolves to null if it cannot be opened. A browser lets a WebSocket set no header, so the key
// goes as a subprotocol.
function connect() {
  const url = new URL("parley/stream", document.baseURI);
  url.protocol = url.protocol.replace("http", "ws");
  const key = btoa(apiKey()).replace(/[+/=]/g, (sign) => BASE64URL[sign]);
  const socket = new WebSocket(url, key ? ["parley", `parley-key.${key}`] : ["parley"]);
  return new Promise((resolve) => {
    socket.onopen = () => resolve(socket);
    socket.onclose = () => resolve(null);
  });
}

// A page is not told why a handshake failed, but a plain request finds out, and asks for a key.
async function connectOrExplain() {
  let socket = await connect();
  if (!socket) {
    await request("v1/models");
    socket = await connect();
  }
  if (socket) return socket;
  throw new Error(
    "The server answers, but a WebSocket cannot be opened. A proxy in between must pass them on.",
  );
}

function explain({ code, error }) {
  const message = code === "UNAVAILABLE" ? unavailable(error) : sentence(error);
  return Object.assign(new Error(message), { code, cause: error });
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

  constructor(opening, onResult) {
    this.finished = new Promise((resolve, reject) => {
      this.#settle = (error) => (error ? reject(error) : resolve());
    });
    this.send(JSON.stringify(opening));
    connectOrExplain().then(
      (socket) => this.#attach(socket, onResult),
      (error) => this.abort(error),
    );
  }

  #attach(socket, onResult) {
    if (this.#closed) return socket.close();
    this.#socket = socket;
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if ("error" in message) return this.abort(explain(message));
      if (message.answered) --this.#unanswered;
      if (message.result) onResult(message.result);
      this.#wake();
    };
    socket.onclose = ({ code, reason }) => {
      if (code === 1000 && this.#unanswered === 0 && !reason) return this.abort();
      this.abort(new Error(reason ? `The server closed the stream: ${reason}.` : CONNECTION_LOST));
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

  // "finalize", "cancel" or "end".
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
