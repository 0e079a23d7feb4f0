// The images that go with the next message.
import { element } from "./dom.js";
import { bytes } from "./format.js";

const TYPES = ["image/png", "image/jpeg", "image/webp"];
const MAX_IMAGES = 8;
const MAX_BYTES = 16 << 20;

async function read(file) {
  const { name, size, type } = file;
  if (!TYPES.includes(type)) throw new Error(`${name} is not a PNG, JPEG or WebP image.`);
  if (size > MAX_BYTES) throw new Error(`${name} is larger than ${bytes(MAX_BYTES)}. Shrink it.`);
  try {
    (await createImageBitmap(file)).close();
    const url = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = reject;
      reader.readAsDataURL(file);
    });
    return { name, url };
  } catch {
    throw new Error(`${name} cannot be read as an image. It may be damaged.`);
  }
}

export class Attachments {
  #list;
  #heir;
  #images = [];

  // `heir` gets the focus from a removed image's button.
  constructor(list, heir) {
    this.#list = list;
    this.#heir = heir;
  }

  get images() {
    return this.#images;
  }

  set images(images) {
    this.#images = images;
    this.#list.replaceChildren(...images.map((image) => this.#chip(image)));
  }

  // Resolves to a message for each file that it refuses.
  async add(files) {
    const refusals = [];
    for (const file of files) {
      try {
        const image = await read(file);
        if (this.#images.length >= MAX_IMAGES) {
          return [...refusals, `A message takes at most ${MAX_IMAGES} images.`];
        }
        this.images = [...this.#images, image];
      } catch (error) {
        refusals.push(error.message);
      }
    }
    return refusals;
  }

  #chip(image) {
    const attributes = { type: "button", class: "quiet small", "aria-label": `Remove ${image.name}` };
    const remove = element("button", attributes, "✕");
    remove.onclick = () => {
      this.images = this.#images.filter((other) => other !== image);
      this.#heir.focus();
    };
    const picture = element("img", { src: image.url, alt: "" });
    return element("li", {}, picture, element("span", {}, image.name), remove);
  }
}
