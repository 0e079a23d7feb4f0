// What Chat and Talk share: the messages of a conversation, and its settings.
import { $, element, Follower, setText } from "./dom.js";

class Message {
  #item;
  #text = document.createTextNode("");
  #bubble = element("div", { class: "bubble", dir: "auto" }, this.#text);
  #note = element("small");
  #reasoning;
  #onGrow;

  constructor(list, role, images, onGrow) {
    this.#onGrow = onGrow;
    this.#item = element(
      "li",
      { class: `message ${role}` },
      element("span", { class: "unseen" }, role === "user" ? "You: " : "Model: "),
      ...images.map(({ url, name }) => element("img", { src: url, alt: name })),
      this.#bubble,
      this.#note,
    );
    this.#item.addEventListener("load", onGrow, { capture: true });
    list.append(this.#item);
  }

  get text() {
    return this.#text.data;
  }

  set text(text) {
    this.#text.data = text;
    this.#onGrow();
  }

  append(text) {
    this.#text.appendData(text);
    this.#onGrow();
  }

  appendReasoning(text) {
    if (!this.#reasoning) {
      this.#reasoning = document.createTextNode("");
      const summary = element("summary", {}, "Reasoning");
      this.#bubble.before(element("details", { class: "reasoning", dir: "auto" }, summary, this.#reasoning));
    }
    this.#reasoning.appendData(text);
  }

  // "unsettled", "writing", "cut" or "".
  setState(state, note = "") {
    for (const name of ["unsettled", "writing", "cut"]) {
      this.#item.classList.toggle(name, name === state);
    }
    setText(this.#note, note);
    this.#onGrow();
  }

  remove() {
    this.#item.remove();
  }
}

export class Messages {
  #list;
  #follower;

  constructor(view) {
    this.#list = $(".messages", view);
    this.#follower = new Follower($(".conversation", view));
  }

  add(role, images = []) {
    return new Message(this.#list, role, images, () => this.#follower.grew());
  }

  showEnd() {
    this.#follower.follow();
  }

  clear() {
    this.#list.replaceChildren();
    this.showEnd();
  }
}

// Null if a field is faulty, which the browser then points out.
export function readSettings(view) {
  const form = $(".settings", view);
  if (!form.checkValidity()) {
    $("details:not(.reasoning)", view).open = true;
    form.reportValidity();
    return null;
  }
  const sampling = {};
  for (const field of form.querySelectorAll("input")) {
    if (field.value !== "") sampling[field.name] = field.valueAsNumber;
  }
  return { system: form.elements.system.value.trim(), sampling };
}
