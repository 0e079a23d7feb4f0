// The Chat view. The page keeps the history, and the server finds its tokens in the cache.
import { Attachments } from "./attachments.js";
import { complete } from "./completion.js";
import { $, announce, enable, setText, setToggle } from "./dom.js";
import { acceptChoice, acceptDrops } from "./drop.js";
import { counted, duration, number } from "./format.js";
import { Messages, readSettings } from "./messages.js";
import { ModelChoice } from "./models.js";

const view = $("#chat-view");
const notice = $("[role=alert]", view);
const prompt = $("#prompt");
const choice = new ModelChoice(view, "language", showControls);
const messages = new Messages(view);
const attachments = new Attachments($("#attachments"), prompt);

// Each has the user's `images`, and the messages `question` and `answer`.
const turns = [];
// The AbortController of the answer that is being written.
let writing = null;

const seesImages = () => choice.model?.inputs.includes("image");

function showControls() {
  setToggle($("#send"), writing !== null, "Send", "send");
  $("#send").disabled = !writing && !choice.model;
  for (const id of ["#undo", "#clear"]) enable($(id), turns.length > 0, prompt);
  $("#attach").disabled = !seesImages();
  choice.locked = writing !== null;
  const hint = seesImages() ? "Attach, paste or drop images to ask about them." : "This model reads text only.";
  setText($("#chat-hint"), hint);
}

function history(system) {
  const all = system ? [{ role: "system", content: system }] : [];
  for (const { question, images, answer } of turns) {
    const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
    if (question.text) parts.push({ type: "text", text: question.text });
    all.push({ role: "user", content: images.length > 0 ? parts : question.text });
    all.push({ role: "assistant", content: answer.text });
  }
  return all.slice(0, -1);
}

function summary({ reason, usage }, began, firstText) {
  const facts = reason === "length" ? ["Reached the limit of tokens"] : [];
  const tokens = usage?.completion_tokens;
  if (tokens) facts.push(counted(tokens, "token"));
  if (firstText) facts.push(`first after ${duration((firstText - began) / 1000)}`);
  const seconds = (performance.now() - firstText) / 1000;
  if (tokens > 1 && seconds > 0) facts.push(`${number((tokens - 1) / seconds)} tokens/s`);
  return facts.join(" · ");
}

async function answer(turn, { system, sampling }) {
  const controller = (writing = new AbortController());
  const began = performance.now();
  let firstText;
  turn.answer.setState("writing");
  showControls();
  try {
    const body = { model: choice.model.id, messages: history(system), ...sampling };
    const end = await complete(body, controller.signal, (text, reasoning) => {
      firstText ??= performance.now();
      if (reasoning) turn.answer.appendReasoning(reasoning);
      turn.answer.append(text);
    });
    turn.answer.setState("", summary(end, began, firstText));
    announce(turn.answer.text);
  } catch (error) {
    const stopped = controller.signal.aborted;
    if (!stopped) setText(notice, error.message);
    turn.answer.setState("cut", stopped ? "Stopped" : "Broken off");
    // A message that got no answer goes back, to be changed or sent again.
    if (!turn.answer.text && turns.at(-1) === turn) undo();
  }
  if (writing === controller) writing = null;
  showControls();
}

function send() {
  const [text, { images }] = [prompt.value.trim(), attachments];
  if (writing || !choice.model || (!text && images.length === 0)) return;
  const settings = readSettings(view);
  if (!settings) return;
  const turn = { images, question: messages.add("user", images), answer: messages.add("assistant") };
  turn.question.text = text;
  turns.push(turn);
  [prompt.value, attachments.images] = ["", []];
  setText(notice, "");
  messages.showEnd();
  answer(turn, settings);
}

function stop() {
  writing?.abort();
}

// The message goes back into the field, in front of any draft.
function undo() {
  stop();
  const { question, images, answer } = turns.pop();
  prompt.value = [question.text, prompt.value].filter(Boolean).join("\n");
  attachments.images = [...images, ...attachments.images];
  question.remove();
  answer.remove();
  showControls();
}

async function attach(files) {
  const refusals = seesImages()
    ? await attachments.add(files)
    : ["This model reads text only. Choose one that sees images."];
  setText(notice, refusals.join("\n"));
}

export function setUpChat() {
  $("#composer").onsubmit = (event) => {
    event.preventDefault();
    if (writing) stop();
    else send();
  };
  prompt.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  };
  view.onkeydown = (event) => {
    if (event.key === "Escape" && !event.isComposing) stop();
  };
  // Office programs copy text together with a picture of it.
  prompt.onpaste = (event) => {
    const { files, types } = event.clipboardData;
    if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach([...files]);
  };
  $("#undo").onclick = () => {
    undo();
    setText(notice, "");
    announce("The last message is back in the field.");
  };
  $("#clear").onclick = () => {
    stop();
    turns.length = 0;
    messages.clear();
    setText(notice, "");
    showControls();
  };
  acceptChoice($("#attach"), $("#image-files"), attach);
  acceptDrops(view, attach);
}
