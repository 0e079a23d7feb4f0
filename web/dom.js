// Small helpers for the page. Strings only ever become text nodes, never markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Leaves equal text alone, so that a live region does not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// For screen readers, which should hear finished text and not each revision.
export function announce(text) {
  $("#announcement").textContent = text;
}

// One button starts and stops, so that it keeps the focus.
export function setToggle(button, stops, idleLabel, idleIcon) {
  button.classList.toggle("stop", stops);
  setText($("span", button), stops ? "Stop" : idleLabel);
  $("use", button).setAttribute("href", `#i-${stops ? "stop" : idleIcon}`);
}

// A disabled button would drop the focus, so it hands it on.
export function enable(button, enabled, heir) {
  if (!enabled && document.activeElement === button) heir.focus();
  button.disabled = !enabled;
}

// Keeps the end of a growing box in sight, unless the reader has scrolled back.
export class Follower {
  #box;
  #side;
  #size;
  #following = true;
  #last = 0;
  #due = false;

  constructor(box, horizontal = false) {
    this.#box = box;
    [this.#side, this.#size] = horizontal ? ["scrollLeft", "Width"] : ["scrollTop", "Height"];
    box.addEventListener("scroll", () => this.#notePlace());
  }

  #notePlace() {
    const box = this.#box;
    const at = box[this.#side];
    const rest = box[`scroll${this.#size}`] - box[`client${this.#size}`] - at;
    if (rest < 8) this.#following = true;
    else if (at < this.#last) this.#following = false;
    this.#last = at;
  }

  follow(following = true) {
    this.#following = following;
  }

  grew() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      if (this.#following) this.#box[this.#side] = this.#box[`scroll${this.#size}`];
    });
  }
}

export function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Runs `task` again and again while the page is in sight, never two at once.
export async function repeat(task, milliseconds) {
  for (;;) {
    await task();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (document.hidden) {
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    }
  }
}
