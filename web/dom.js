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

// A disabled button would drop the focus, so it hands it on. The heir is never a button, which
// a second press of the same key would then work.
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

// The clipboard's own interface is only for secure pages.
export function copy(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  document.execCommand("copy");
  document.removeEventListener("copy", fill);
  announce("Copied.");
}

// Wherever the focus is.
export function onEscape(act) {
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.isComposing) act();
  });
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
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
