// The Talk view. docs/reference/tensors.md describes the events.
import { $, announce, enable, setText, setToggle } from "./dom.js";
import { counted, sentence } from "./format.js";
import { Messages, readSettings } from "./messages.js";
import { Microphone } from "./microphone.js";
import { ModelChoice } from "./models.js";

const view = $("#talk-view");
const notice = $("[role=alert]", view);
const status = $(".status", view);
const choice = new ModelChoice(view, "voice", showControls);
const messages = new Messages(view);

let microphone = null;
let stopping = false;
// The message that is being spoken, and the two of the turn that is being answered.
let speech = null;
let turn = null;

function showControls() {
  const live = Boolean(microphone?.stream);
  setToggle($("#start-talk"), microphone !== null, "Start", "microphone");
  $("#start-talk").disabled = !microphone && !choice.model;
  enable($("#end-turn"), live && !stopping, $("#start-talk"));
  enable($("#interrupt"), live && !stopping && turn, $("#start-talk"));
  choice.locked = microphone !== null;
  for (const field of $(".settings", view).elements) field.disabled = microphone !== null;
  const doing = stopping ? "Finishing…" : turn ? "Answering…" : "Listening…";
  setText(status, live ? doing : microphone ? "Waiting for the microphone…" : "");
}

function endAnswer(state, note) {
  turn.answer.setState(state, note);
  turn = null;
}

const EVENTS = {
  partial({ text }) {
    if (text) {
      speech ??= messages.add("user");
      speech.setState("unsettled");
      speech.text = text;
    } else {
      speech?.remove();
      speech = null;
    }
  },
  heard({ text }) {
    EVENTS.partial({ text: "" });
    turn = { question: messages.add("user"), answer: messages.add("assistant") };
    turn.question.text = text;
    turn.answer.setState("writing");
  },
  answer: ({ text }) => turn.answer.append(text),
  done({ text, finish_reason, output_tokens }) {
    const limit = finish_reason === "length" ? "Reached the limit of tokens · " : "";
    endAnswer("", limit + counted(output_tokens, "token"));
    announce(text);
  },
  interrupted({ text }) {
    // With nothing said, the speaker had only paused, and the turn comes again with more words.
    if (!text) for (const message of [turn.question, turn.answer]) message.remove();
    else announce("Interrupted.");
    endAnswer("cut", "Interrupted");
  },
};

// An utterance's warnings stay until the next one with words or warnings.
function showWarnings({ text, warnings }) {
  if (text || warnings.length > 0) setText($("#talk-warnings"), warnings.map(sentence).join("\n"));
}

async function start() {
  const settings = readSettings(view);
  if (!settings) return;
  [microphone, stopping] = [new Microphone($("#talk-level")), false];
  setText(notice, "");
  setText($("#talk-warnings"), "");
  showControls();
  const opening = {
    model: choice.model.id,
    parameters: { system: settings.system || null, speak: false },
    sampling_parameters: settings.sampling,
  };
  try {
    await microphone.run(opening, {
      onStart() {
        messages.clear();
        showControls();
      },
      onResult(result) {
        EVENTS[result.event](result);
        result.utterances?.forEach(showWarnings);
        if (result.event !== "partial" && result.event !== "answer") showControls();
      },
    });
  } catch (error) {
    setText(notice, error.message);
  }
  if (turn) endAnswer("cut", "Stopped");
  microphone = speech = null;
  showControls();
}

// The first press lets the last answer finish, and a second one does not wait.
function stop() {
  if (stopping) microphone.stream?.abort();
  stopping = true;
  microphone.stop();
  showControls();
}

export function setUpTalk() {
  $("#start-talk").onclick = () => (microphone ? stop() : start());
  $("#end-turn").onclick = () => microphone.stream.operate("finalize");
  $("#interrupt").onclick = () => microphone.stream.operate("cancel");
}
