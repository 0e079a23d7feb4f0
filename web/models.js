// The served models, and each view's choice among them. Asking for them is also the heartbeat.
import { request } from "./api.js";
import { $, element, setText } from "./dom.js";

const listeners = [];

// The listener gets the list whenever it has changed.
export const watchModels = (listener) => listeners.push(listener);

let known = "";

function showConnection(error) {
  const trouble = error?.status === 401 ? "No key" : error?.status ? "Unavailable" : "Offline";
  setText($("#connection"), error ? trouble : "Connected");
  $("#connection").className = error ? "down" : "up";
  const retry = error?.status === 401 ? "" : " The console keeps trying.";
  setText($("#outage"), error ? error.message + retry : "");
  for (const loading of document.querySelectorAll(".loading")) loading.hidden = true;
}

export async function refreshModels() {
  let models;
  try {
    const { data } = await (await request("v1/models", { polling: true })).json();
    models = data.map(({ id, kind, backend, inputs }) => ({ id, kind, backend, inputs }));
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
    this.#select.onchange = onChange;
    watchModels((models) => {
      const chosen = this.model?.id;
      this.#models = models.filter((model) => model.kind === kind);
      this.#select.replaceChildren(...this.#models.map(({ id }) => element("option", {}, id)));
      this.#select.selectedIndex = Math.max(0, this.#models.findIndex(({ id }) => id === chosen));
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

  set locked(locked) {
    this.#select.disabled = locked;
  }
}
