// A view's error, which goes away by itself if it was the server's absence.
import { setText } from "./dom.js";
import { watchConnection } from "./models.js";

// After an outage too short to be seen, the error stays this long.
const READING_MS = 10_000;

export class Notice {
  #node;
  #passesAt = Infinity;

  constructor(node) {
    this.#node = node;
    watchConnection((connected) => {
      if (!connected && this.#passesAt < Infinity) this.#passesAt = 0;
      if (connected && performance.now() >= this.#passesAt) this.clear();
    });
  }

  // A text or an error.
  show(what) {
    this.#passesAt = what.passing ? performance.now() + READING_MS : Infinity;
    setText(this.#node, what.message ?? what);
  }

  clear() {
    this.show("");
  }
}
