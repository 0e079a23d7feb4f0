// The served models, and each view's choice among them. Asking for them is also the heartbeat.
import { request } from "./api.js";
import { $, element, setText } from "./dom.js";
import { remember, remembered } from "./store.js";

const listeners = [];
const connectionListeners = [];

// The listener gets the list whenever it has changed.
export const watchModels = (listener) => listeners.push(listener);

// The listener gets whether the server answered, at each heartbeat.
export const watchConnection = (listener) => connectionListeners.push(listener);

let known = "";

function showConnection(error) {
  const trouble = error?.status === 401 ? "No key" : error?.status ? "Unavailable" : "Offline";
  setText($("#connection"), error ? trouble : "Connected");
  $("#connection").className = error ? "down" : "up";
  const retry = error?.status === 401 ? "" : " The console keeps trying.";
  setText($("#outage"), error ? error.message + retry : "");
  for (const loading of document.querySelectorAll(".loading")) loading.hidden = true;
  for (const listener of connectionListeners) listener(!error);
}

export async function refreshModels() {
  let models;
  try {
    const { data } = await (await request("v1/models", { polling: true })).json();
    models = data.map(({ created, ...model }) => model);
  } catch (error) {
    return showConnection(error);
  }
  showConnection(null);
  if (known === JSON.stringify(models)) return;
  known = JSON.stringify(models);
  for (const listener of listeners) listener(models);
}

export class ModelChoice {
  #select;
  #models = [];

  // A view's work stays in sight when its last model is unloaded.
  constructor(view, kind, onChange) {
    this.#select = $(".model select", view);
    const note = $(".model-note", view);
    let wanted = remembered(`model.${kind}`);
    this.#select.onchange = () => {
      remember(`model.${kind}`, (wanted = this.model.id));
      setText(note, "");
      onChange();
    };
    watchModels((models) => {
      this.#models = models.filter((model) => model.kind === kind);
      this.#select.replaceChildren(...this.#models.map(({ id }) => element("option", {}, id)));
      this.#select.selectedIndex = Math.max(0, this.#models.findIndex(({ id }) => id === wanted));
      wanted ??= this.model?.id;
      const replaced = this.model && this.model.id !== wanted;
      setText(note, replaced ? `${wanted} is no longer served, so ${this.model.id} is used.` : "");
      const any = this.#models.length > 0;
      $(".model", view).hidden = !any;
      $(".absent", view).hidden = any;
      if (any) $(".work", view).hidden = false;
      onChange();
    });
  }

  // Undefined if there is none.
  get model() {
    return this.#models[this.#select.selectedIndex];
  }

  // Work that is done with a model makes it the user's choice.
  use() {
    this.#select.onchange();
    return this.model;
  }

  set locked(locked) {
    this.#select.disabled = locked;
  }
}
