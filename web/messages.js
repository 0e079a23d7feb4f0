// What Chat and Talk share: the messages of a conversation, and its settings.
import { $, copy, download, element, enable, Follower, setText } from "./dom.js";
import { counted } from "./format.js";
import { markdown } from "./markdown.js";

const TITLE_LENGTH = 60;

class Message {
  // `state` is "unsettled", "writing", "cut" or "". The model no longer reads one that is `leftOut`.
  data;

  #item;
  #bubble = element("div", { class: "bubble", dir: "auto" });
  #note = element("small");
  #reasoning = element("div", { dir: "auto" });
  #folded = element("details", { class: "reasoning" }, element("summary", {}, "Reasoning"), this.#reasoning);
  #copy = element("button", { class: "quiet small", "aria-label": "Copy the answer" }, "Copy");
  #shownText = "";
  #due = false;
  #onChange;

  constructor(list, data, onChange) {
    this.data = { text: "", reasoning: "", images: [], state: "", note: "", ...data };
    this.#onChange = onChange;
    const { role, images } = this.data;
    this.#copy.onclick = () => copy(this.data.text);
    this.#item = element(
      "li",
      {},
      element("span", { class: "unseen" }, role === "user" ? "You: " : "Model: "),
      ...images.map(({ url, name }) => element("img", { src: url, alt: name })),
      this.#folded,
      this.#bubble,
      element("div", { class: "facts" }, this.#note, this.#copy),
    );
    list.append(this.#item);
    this.#draw();
  }

  change(fields) {
    Object.assign(this.data, fields);
    this.#onChange();
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => this.#draw());
  }

  append(text, reasoning = "") {
    this.change({ text: this.data.text + text, reasoning: this.data.reasoning + reasoning });
  }

  remove() {
    this.#item.remove();
  }

  #draw() {
    const { role, text, reasoning, state, note, leftOut } = this.data;
    this.#due = false;
    this.#item.className = `message ${role} ${state}${leftOut ? " left-out" : ""}`;
    this.#folded.hidden = reasoning === "";
    this.#copy.hidden = role === "user" || text === "" || state === "writing";
    setText(this.#reasoning, reasoning);
    setText(this.#note, note);
    if (text === this.#shownText) return;
    this.#shownText = text;
    if (role === "user") return setText(this.#bubble, text);
    // Finished blocks stay, and with them a selection or a press.
    const [old, made] = [[...this.#bubble.children], [...markdown(text).children]];
    const same = made.findIndex((node, i) => !node.isEqualNode(old[i] ?? null));
    for (const node of old.slice(same < 0 ? made.length : same)) node.remove();
    if (same >= 0) for (const node of made.slice(same)) this.#bubble.append(node);
  }
}

export class Messages {
  all = [];

  #view;
  #list;
  #follower;
  #onChange;

  constructor(view, onChange) {
    this.#view = view;
    this.#list = $(".messages", view);
    this.#follower = new Follower($(".conversation", view));
    this.#onChange = onChange;
    new ResizeObserver(() => this.#follower.grew()).observe(this.#list);
    $(".export", view).onclick = () => download(`${$("h1", view).textContent}.md`, this.#asMarkdown());
  }

  add(data) {
    const message = new Message(this.#list, data, this.#onChange);
    this.all.push(message);
    this.#changed();
    return message;
  }

  remove(message) {
    this.all = this.all.filter((other) => other !== message);
    message.remove();
    this.#changed();
  }

  // Those that the model still reads.
  get context() {
    return this.all.filter(({ data }) => !data.leftOut);
  }

  // The oldest turns that the model still reads.
  leaveOut(count) {
    for (const message of this.context) {
      if (message.data.role === "user" && --count < 0) break;
      message.change({ leftOut: true });
    }
  }

  // For the shelf. `draft` names a conversation that has no messages yet.
  snapshot(draft = "") {
    const first = (this.all.find(({ data }) => data.text)?.data.text ?? draft) || "Pictures";
    const title = `${[...first].slice(0, TITLE_LENGTH).join("")} · ${counted(this.all.length, "message")}`;
    return { title, body: { messages: this.all.map(({ data }) => data) } };
  }

  restore(messages = []) {
    this.#list.replaceChildren();
    const ended = { writing: { state: "cut", note: "Broken off" }, unsettled: { state: "" } };
    this.all = messages.map((data) => new Message(this.#list, { ...data, ...ended[data.state] }, this.#onChange));
    this.#showControls();
    this.showEnd();
  }

  showEnd() {
    this.#follower.follow();
  }

  #changed() {
    this.#showControls();
    this.#onChange();
  }

  #showControls() {
    enable($(".export", this.#view), this.all.length > 0, $(".conversation", this.#view));
  }

  #asMarkdown() {
    const section = ({ data: { role, text, images } }) =>
      [`## ${role === "user" ? "You" : "Model"}`, ...images.map(({ name }) => `(Picture: ${name})`), text].join("\n\n");
    return `${this.all.map(section).join("\n\n")}\n`;
  }
}

// Null if a field is faulty, which the browser then points out.
export function readSettings(view) {
  const form = $(".settings", view);
  if (!form.checkValidity()) {
    form.closest("details").open = true;
    form.reportValidity();
    return null;
  }
  const sampling = {};
  for (const field of form.querySelectorAll("input")) {
    if (field.value !== "") sampling[field.name] = field.valueAsNumber;
  }
  return { system: form.elements.system.value.trim(), sampling };
}
