// A view's saved work. Nothing is replaced: new work gets a new place, and only Delete removes any.
import { $, element, setText } from "./dom.js";
import { newId, partsOf, read, remember, remembered, write } from "./store.js";

const dialog = $("#saved-dialog");

function reportFailure() {
  const text =
    "This browser cannot keep all of your work. Download what you need before you leave, " +
    "and delete old work under Saved.";
  setText($("#storage-trouble"), text);
}

export const keepMedia = (id, part, value) =>
  write(["media"], (media) => media.put(value, [id, part])).catch(reportFailure);

export const readMedia = (id) => read("media", partsOf(id));

export class Shelf {
  #section;
  #kind;
  #view;
  #id = newId();
  #channel;
  #overtaken = false; // another tab has saved the same work
  #changed = false; // in this tab
  #unsaved = new Map(); // the head and body of each id that the browser has refused
  #writing = 0;
  #due = false;
  #stored = false;

  // `view.snapshot` gives the work as {title, media, body}, or null if there is none.
  // `view.restore` shows a body, or with null, nothing. `view.busy` tells if it must stay.
  constructor(section, kind, view) {
    this.#section = section;
    this.#kind = kind;
    this.#view = view;
    this.#channel = new BroadcastChannel(`parley.${kind}`);
    this.#channel.onmessage = ({ data: { id, deleted } }) => {
      if (id !== this.#id) return;
      this.#overtaken = true;
      if (this.#changed && !deleted) this.save();
    };
    $(".saved", section).onclick = () => this.#showList();
    addEventListener("pagehide", () => this.#flush());
    addEventListener("beforeunload", (event) => this.#unsaved.size > 0 && event.preventDefault());
  }

  // Shows what this tab had before a reload, or else the newest work.
  async resume() {
    const id = remembered(this.#kind, "sessionStorage") ?? (await this.#heads())[0]?.id;
    if (id) await this.#open(id, () => !this.#view.snapshot());
  }

  // Leaves the work on the shelf, and makes a place for the next.
  putAside() {
    this.#flush();
    this.#use(newId(), false);
  }

  save() {
    this.#due = this.#changed = true;
    if (this.#writing === 0) this.#flush();
  }

  async #flush() {
    if (!this.#due) return;
    this.#due = false;
    const work = this.#view.snapshot();
    if (!work && !this.#stored) return;
    this.#use(this.#overtaken ? newId() : this.#id, work !== null);
    const id = this.#id;
    const { title, media, body } = work ?? {};
    ++this.#writing;
    this.#channel.postMessage({ id });
    await this.#store(id, work && { head: { id, kind: this.#kind, title, media, time: Date.now() }, body });
    if (--this.#writing === 0) this.#flush();
  }

  async #store(id, entry) {
    try {
      await write(["heads", "bodies"], (heads, bodies) => {
        if (!entry) return [heads, bodies].forEach((store) => store.delete(id));
        heads.put(entry.head, id);
        bodies.put(entry.body, id);
      });
      this.#unsaved.delete(id);
    } catch {
      if (entry) this.#unsaved.set(id, entry);
      reportFailure();
    }
  }

  #use(id, stored) {
    [this.#id, this.#stored, this.#overtaken] = [id, stored, false];
    remember(this.#kind, id, "sessionStorage");
  }

  async #heads() {
    const stored = (await read("heads")).filter(({ id }) => !this.#unsaved.has(id));
    const heads = [...stored, ...[...this.#unsaved.values()].map(({ head }) => head)];
    return heads.filter(({ kind }) => kind === this.#kind).sort((a, b) => b.time - a.time);
  }

  async #open(id, stillWanted = () => true) {
    this.#flush();
    const body = this.#unsaved.get(id)?.body ?? (await read("bodies", id))[0];
    if (!body || this.#view.busy() || !stillWanted()) return;
    this.#flush();
    this.#use(id, true);
    this.#view.restore(body);
    this.#changed = false;
    // Saved work is in sight even if no model is served.
    $(".work", this.#section).hidden = false;
  }

  async #delete(doomed, question) {
    if (!confirm(`${question} This cannot be undone.`)) return;
    const ids = doomed.map(({ id }) => id);
    if (ids.includes(this.#id)) {
      this.#use(newId(), false);
      this.#view.restore(null);
    }
    // The copies that two tabs made share their media.
    const used = (await this.#heads()).filter(({ id }) => !ids.includes(id)).map(({ media }) => media);
    await write(["heads", "bodies", "media"], (heads, bodies, parts) => {
      for (const { id, media } of doomed) {
        heads.delete(id);
        bodies.delete(id);
        if (media && !used.includes(media)) parts.delete(partsOf(media));
      }
    }).catch(reportFailure);
    for (const id of ids) {
      this.#unsaved.delete(id);
      this.#channel.postMessage({ id, deleted: true });
    }
    for (const [id, entry] of this.#unsaved) this.#store(id, entry);
    // Another row would move under the pointer.
    dialog.close();
  }

  async #showList() {
    this.#flush();
    const heads = await this.#heads();
    $("ul", dialog).replaceChildren(...heads.map((head) => this.#row(head)));
    const all = $("#delete-all");
    all.disabled = heads.length === 0;
    all.onclick = () => this.#delete(heads, `Delete all ${heads.length} from this browser?`);
    if (!this.#view.busy()) dialog.showModal();
  }

  #row(head) {
    const when = new Date(head.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const note = element("small", {}, head.id === this.#id ? `${when} · open` : when);
    const open = element("button", { class: "quiet" }, element("span", { dir: "auto" }, head.title), note);
    const remove = element("button", { class: "small", "aria-label": `Delete ${head.title}` }, "Delete");
    open.onclick = async () => {
      await this.#open(head.id);
      dialog.close();
    };
    remove.onclick = () => this.#delete([head], `Delete “${head.title}” from this browser?`);
    return element("li", {}, open, remove);
  }
}

$("#close-saved").onclick = () => dialog.close();
