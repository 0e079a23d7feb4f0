// The Chat view. The page keeps the history, and the server finds its tokens in the cache.
import { Attachments } from "./attachments.js";
import { complete } from "./completion.js";
import { $, announce, enable, onEscape, setText } from "./dom.js";
import { acceptChoice, acceptDrops } from "./drop.js";
import { counted, duration, number } from "./format.js";
import { Messages, readSettings } from "./messages.js";
import { ModelChoice } from "./models.js";
import { Notice } from "./notice.js";
import { Shelf } from "./shelf.js";
import { rememberForm } from "./store.js";

// Past this share of the context, the next answer would have too little room.
const FULL = 0.75;

const view = $("#chat-view");
const notice = new Notice($("[role=alert]", view));
const prompt = $("#prompt");
const choice = new ModelChoice(view, "language", showControls);
const shelf = new Shelf(view, "chat", { snapshot, restore, busy: () => writing !== null });
const messages = new Messages(view, () => shelf.save());
const attachments = new Attachments($("#attachments"), prompt, () => shelf.save());

// The AbortController of the answer that is being written.
let writing = null;
// Whether the shelf has a copy with every turn that Undo has taken back.
let copied = false;

const seesImages = () => choice.model?.inputs.includes("image");

function snapshot() {
  const draft = { text: prompt.value, images: attachments.images };
  if (messages.all.length === 0 && !draft.text && draft.images.length === 0) return null;
  const { title, body } = messages.snapshot(draft.text);
  return { title, body: { ...body, draft } };
}

function restore(body) {
  messages.restore(body?.messages);
  prompt.value = body?.draft.text ?? "";
  attachments.images = body?.draft.images ?? [];
  copied = false;
  const last = messages.all.at(-1)?.data;
  if (last?.state === "cut" && !last.text && !last.reasoning) takeBack();
  notice.clear();
  showControls();
}

function showControls() {
  enable($("#send"), !writing && choice.model, prompt);
  enable($("#stop-answer"), writing, prompt);
  for (const id of ["#undo", ".new"]) enable($(id, view), !writing && messages.all.length > 0, prompt);
  enable($(".saved", view), !writing, prompt);
  $("#attach").disabled = !seesImages();
  choice.locked = writing !== null;
  const hint = seesImages() ? "Attach, paste or drop images to ask about them." : "This model reads text only.";
  setText($("#chat-hint"), hint);
}

function contentOf({ text, images }) {
  if (images.length === 0) return text;
  if (!seesImages()) return `(A picture that you cannot see.)\n${text}`;
  const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return text ? [...parts, { type: "text", text }] : parts;
}

// Without the answer that is to be written.
function history(system) {
  const all = messages.context.slice(0, -1).map(({ data }) => ({ role: data.role, content: contentOf(data) }));
  return system ? [{ role: "system", content: system }, ...all] : all;
}

// Half go at once, since the server must compute all that stay again. False if none is left.
function leaveOutOldTurns() {
  const earlier = messages.context.length / 2 - 1;
  messages.leaveOut(Math.ceil(earlier / 2));
  return earlier > 0;
}

const isTooLong = (error) => error.code === "context_length_exceeded" || error.status === 413;

function summary({ reason, usage }, began, firstText) {
  const facts = reason === "length" ? ["Reached the limit of tokens"] : [];
  const tokens = usage?.completion_tokens;
  if (tokens) facts.push(counted(tokens, "token"));
  if (firstText) facts.push(`first after ${duration((firstText - began) / 1000)}`);
  const seconds = (performance.now() - firstText) / 1000;
  if (tokens > 1 && seconds > 0) facts.push(`${number((tokens - 1) / seconds)} tokens/s`);
  const unseen = !seesImages() && messages.context.some(({ data }) => data.images.length > 0);
  return [...facts, ...(unseen ? ["This model cannot see the pictures"] : [])].join(" · ");
}

async function write(answer, { system, sampling }, signal) {
  const model = choice.use();
  const began = performance.now();
  let firstText;
  const onText = (text, reasoning) => {
    firstText ??= performance.now();
    answer.append(text, reasoning);
  };
  if (messages.all.at(-3)?.data.tokens > FULL * model.context_length) leaveOutOldTurns();
  for (;;) {
    try {
      const end = await complete({ model: model.id, messages: history(system), ...sampling }, signal, onText);
      return answer.change({ state: "", note: summary(end, began, firstText), tokens: end.usage?.total_tokens });
    } catch (error) {
      if (firstText || !isTooLong(error) || !leaveOutOldTurns()) throw error;
    }
  }
}

async function send() {
  const [text, { images }] = [prompt.value.trim(), attachments];
  if (writing || !choice.model || (!text && images.length === 0)) return;
  const settings = readSettings(view);
  if (!settings) return;
  const context = messages.context;
  messages.add({ role: "user", text, images });
  const answer = messages.add({ role: "assistant", state: "writing" });
  [prompt.value, attachments.images, copied, writing] = ["", [], false, new AbortController()];
  shelf.save();
  notice.clear();
  messages.showEnd();
  showControls();
  try {
    await write(answer, settings, writing.signal);
    announce(answer.data.text);
  } catch (error) {
    const stopped = writing.signal.aborted;
    const what = settings.system ? "This message, with the system prompt under Settings," : "This message";
    if (!stopped) notice.show(isTooLong(error) ? `${what} is too long for the model. Shorten it.` : error);
    answer.change({ state: "cut", note: stopped ? "Stopped" : "Broken off" });
    // A message that got no answer goes back, to be changed or sent again.
    if (!answer.data.text && !answer.data.reasoning) {
      takeBack();
      for (const message of context) message.change({ leftOut: false });
    }
  }
  writing = null;
  showControls();
}

// The last message goes back into the field, in front of any draft.
function takeBack() {
  const turn = messages.all.slice(-2);
  const { text, images } = turn[0].data;
  prompt.value = [text, prompt.value].filter(Boolean).join("\n");
  attachments.images = [...images, ...attachments.images];
  for (const message of turn) messages.remove(message);
}

function undo() {
  if (!copied) shelf.putAside();
  copied = true;
  takeBack();
  notice.clear();
  showControls();
  announce("The last message is back in the field. The whole chat is under Saved.");
}

// A draft goes along into the new chat.
function startAnew() {
  shelf.putAside();
  messages.restore();
  shelf.save();
  notice.clear();
  showControls();
  announce("The last chat is under Saved.");
}

async function attach(files) {
  const refusals = seesImages()
    ? await attachments.add(files)
    : ["This model reads text only. Choose one that sees images."];
  notice.show(refusals.join("\n"));
}

export function setUpChat() {
  const stop = () => writing?.abort();
  $("#composer").onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  prompt.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  };
  prompt.oninput = () => shelf.save();
  // Office programs copy text together with a picture of it.
  prompt.onpaste = (event) => {
    const { files, types } = event.clipboardData;
    if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach([...files]);
  };
  $("#stop-answer").onclick = stop;
  onEscape(stop);
  $("#undo").onclick = undo;
  $(".new", view).onclick = startAnew;
  acceptChoice($("#attach"), $("#image-files"), attach);
  acceptDrops(view, attach);
  rememberForm($(".settings", view), "settings.chat");
  shelf.resume();
}
