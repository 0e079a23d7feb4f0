// Starts the console, and shows the view that the address names.
import { setUpApiKey } from "./api_key.js";
import { setUpChat } from "./chat.js";
import { $, repeat } from "./dom.js";
import { refreshModels } from "./models.js";
import { setUpServer } from "./server.js";
import { setUpTalk } from "./talk.js";
import { setUpTranscribe } from "./transcribe.js";

const MODELS_EVERY_MS = 3000;

function showView() {
  const links = [...document.querySelectorAll("nav a")];
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    $(`${link.hash}-view`).hidden = link !== current;
    if (link === current) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  document.title = `${current.textContent} · Parley`;
}

setUpApiKey(refreshModels);
setUpTranscribe();
setUpChat();
setUpTalk();
setUpServer();
addEventListener("hashchange", showView);
showView();
repeat(refreshModels, MODELS_EVERY_MS);
