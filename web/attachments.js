// The images that go with the next message.
import { element } from "./dom.js";

const MAX_IMAGES = 8;
// No model looks closer than this.
const MAX_SIDE = 2048;
// A picture of these types and this size is sent as it is.
const TYPES = ["image/png", "image/jpeg", "image/webp"];
const MAX_BYTES = 1 << 20;

async function fitted(file) {
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, MAX_SIDE / Math.max(picture.width, picture.height));
  if (scale === 1 && file.size <= MAX_BYTES && TYPES.includes(file.type)) return file;
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d");
  // JPEG has no transparency.
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}

async function read(file) {
  try {
    const blob = await fitted(file);
    const url = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = reject;
      reader.readAsDataURL(blob);
    });
    return { name: file.name, url };
  } catch {
    throw new Error(`${file.name} cannot be read as a picture. Choose a PNG, JPEG or WebP file.`);
  }
}

export class Attachments {
  #list;
  #heir;
  #onChange;
  #images = [];

  // `heir` gets the focus from a removed image's button. `onChange` follows the user's changes.
  constructor(list, heir, onChange) {
    this.#onChange = onChange;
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
        this.#onChange();
      } catch (error) {
        refusals.push(error.message);
      }
    }
    return refusals;
  }

  #chip(image) {
    const attributes = { type: "button", class: "quiet small", "aria-label": `Remove ${image.name}` };
    const remove = element("button", attributes, "✕");
    remove.onclick = ({ detail: clicks }) => {
      if (clicks > 1) return; // the next image has moved under the pointer
      this.images = this.#images.filter((other) => other !== image);
      this.#heir.focus();
      this.#onChange();
    };
    const picture = element("img", { src: image.url, alt: "" });
    return element("li", {}, picture, element("span", {}, image.name), remove);
  }
}
