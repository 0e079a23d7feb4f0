// The API key, and the dialog that asks for it.
import { $ } from "./dom.js";

const STORED_AS = "parley-api-key";
const dialog = $("#key-dialog");
const field = $("#key");

// A browser that blocks storage throws, and the key then lasts until a reload.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = withStorage((storage) => storage.getItem(STORED_AS)) ?? "";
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
    withStorage((storage) => storage.setItem(STORED_AS, key));
    dialog.close("given");
  };
}
