// The API key, and the dialog that asks for it.
import { $ } from "./dom.js";
import { remember, remembered } from "./store.js";

const dialog = $("#key-dialog");
const field = $("#key");

let key = remembered("api-key", "sessionStorage") ?? "";
let asking = null;
let declined = false;

export const apiKey = () => key;

// Resolves to whether a key was given. After a refusal, polls no longer ask.
export function askForKey({ refused = false, polling = false } = {}) {
  $("#key-button").hidden = false;
  if (polling && declined) return Promise.resolve(false);
  asking ??= new Promise((resolve) => {
    $(".notice", dialog).textContent = refused ? "The server refused that key. Try another." : "";
    dialog.returnValue = "";
    dialog.showModal();
    dialog.onclose = () => {
      field.value = "";
      asking = null;
      declined = dialog.returnValue === "";
      resolve(!declined);
    };
  });
  return asking;
}

export function setUpApiKey(onChange) {
  $("#key-button").hidden = key === "";
  $("#key-button").onclick = async () => (await askForKey()) && onChange();
  $("#key-cancel").onclick = () => dialog.close("");
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    key = field.value.trim();
    remember("api-key", key, "sessionStorage");
    dialog.close("given");
  };
}
