// The Talk view. docs/reference/tensors.md describes the events.
import { $, announce, enable, onEscape, setText } from "./dom.js";
import { plain } from "./errors.js";
import { counted, duration } from "./format.js";
import { Messages, readSettings } from "./messages.js";
import { Microphone } from "./microphone.js";
import { ModelChoice } from "./models.js";
import { Notice } from "./notice.js";
import { Shelf } from "./shelf.js";
import { Speaker } from "./speaker.js";
import { rememberForm } from "./store.js";
import { soundOf } from "./stream.js";

// How many earlier turns a new start gives to the model.
const MAX_TURNS = 100;
// How long Stop waits for the user's last words.
const PATIENCE_MS = 10_000;

const view = $("#talk-view");
const notice = new Notice($("[role=alert]", view));
const status = $(".status", view);
const choice = new ModelChoice(view, "voice", showControls);
const shelf = new Shelf(view, "talk", {
  snapshot: () => (messages.all.length > 0 ? messages.snapshot() : null),
  restore,
  busy: () => call !== null,
});
const messages = new Messages(view, () => shelf.save());

// From Start to Stop.
let call = null;
// The message that is being spoken, and the turn that is being answered.
let speech = null;
let turn = null;

function restore(body) {
  messages.restore(body?.messages);
  showControls();
}

function showControls() {
  const live = call?.microphone.stream && !call.stopped;
  const heir = $("#talk-controls");
  enable($("#start-talk"), !call && choice.model, heir);
  enable($("#stop-talk"), call && !call.stopped, heir);
  enable($("#end-turn"), live, heir);
  enable($("#interrupt"), live && turn, heir);
  enable($(".new", view), !call && messages.all.length > 0, heir);
  enable($(".saved", view), !call, heir);
  choice.locked = call !== null;
  for (const field of $(".settings", view).elements) field.disabled = call !== null;
  const doing = turn ? "Answering…" : "Listening…";
  setText(status, !call ? "" : call.stopped ? "Finishing…" : live ? doing : "Waiting for the microphone…");
  $("#mute-hint").hidden = choice.model?.speaks !== false;
}

// An answer without words leaves only its question.
function endAnswer(fields) {
  const { answer, delay } = turn;
  const waited = delay === undefined ? [] : [`delay ${duration(delay)}`];
  if (answer.data.text) answer.change({ ...fields, note: [fields.note, ...waited].join(" · ") });
  else messages.remove(answer);
  turn = null;
}

// `later` is how long the first piece still takes to reach the user.
function noteDelay(later) {
  if (turn.spokenUntil !== undefined) turn.delay ??= Math.max(0, call.microphone.since(turn.spokenUntil) + later);
}

const EVENTS = {
  partial({ text }) {
    if (text) {
      speech ??= messages.add({ role: "user", state: "unsettled" });
      if (text !== speech.data.text) speech.change({ text });
    } else if (speech) {
      messages.remove(speech);
      speech = null;
    }
  },
  heard({ text }) {
    const question = speech ?? messages.add({ role: "user" });
    question.change({ text, state: "" });
    speech = null;
    if (call.stopped) return call.microphone.stream.abort();
    const answer = messages.add({ role: "assistant", state: "writing" });
    turn = { question, answer, spokenUntil: call.spokenUntil };
  },
  answer({ text, sample_rate: rate }, message) {
    if (text) turn.answer.append(text);
    if (!call.speaks) noteDelay(0);
    else if (message.audio_output && !turn.cancelled) noteDelay(call.speaker.play(soundOf(message), rate));
  },
  done({ text, finish_reason, output_tokens, dropped_turns: dropped }) {
    const limit = finish_reason === "length" ? "Reached the limit of tokens · " : "";
    endAnswer({ state: "", note: limit + counted(output_tokens, "token") });
    leaveOut(dropped - call.dropped);
    call.dropped = dropped;
    if (!call.speaks) announce(text);
  },
  interrupted({ text }) {
    const { question, answer, cancelled } = turn;
    call.speaker.silence();
    if (!text && cancelled) {
      // Nothing has reached the user, so the model has forgotten the turn.
      question.change({ state: "cut", note: answer.data.text ? "The answer was not heard" : "Not answered" });
    } else if (!text) {
      // The user had only paused, and the turn comes again with more words.
      question.change({ state: "unsettled" });
      if (speech) messages.remove(speech);
      speech = question;
      answer.change({ text: "" });
    }
    const heard = text && text.trim() !== answer.data.text.trim() ? ` after “${text.trim().split(" ").slice(-3).join(" ")}”` : "";
    endAnswer({ state: "cut", note: (call.stopped ? "Stopped" : "Interrupted") + heard, said: text });
  },
};

// The questions that the model has forgotten are no turns to it.
const isKnown = ({ data }) => (data.role === "user" ? data.state !== "cut" : data.said !== "");
const knownQuestions = () => messages.context.filter((message) => message.data.role === "user" && isKnown(message));

function leaveOut(count) {
  for (const question of knownQuestions().slice(0, Math.max(0, count))) {
    while (!question.data.leftOut) messages.leaveOut(1);
  }
}

function take(message) {
  const { result } = message;
  if (!result) return;
  for (const { text, words, warnings } of result.utterances ?? []) {
    call.spokenUntil = words.at(-1)?.end ?? call.spokenUntil;
    // An utterance's warnings stay until the next one with words or warnings.
    if (text || warnings.length > 0) setText($("#talk-warnings"), warnings.map((each) => plain(each)).join("\n"));
  }
  EVENTS[result.event](result, message);
  if (result.event !== "partial" && result.event !== "answer") showControls();
}

async function start() {
  const settings = readSettings(view);
  if (!settings) return;
  const { id, speaks } = choice.use();
  call = { microphone: new Microphone($("#talk-level"), true), speaker: new Speaker(), speaks, dropped: 0 };
  notice.clear();
  setText($("#talk-warnings"), "");
  messages.showEnd();
  showControls();
  leaveOut(knownQuestions().length - MAX_TURNS);
  const opening = {
    model: id,
    parameters: { system: settings.system || null, output_sample_rate: speaks ? Speaker.RATE : null },
    sampling_parameters: settings.sampling,
    messages: messages.context.filter(isKnown).map(({ data }) => ({ role: data.role, content: data.said ?? data.text })),
  };
  try {
    await call.microphone.run(opening, { onStart: showControls, onMessage: take });
  } catch (error) {
    notice.show(error);
  }
  if (turn) endAnswer({ state: "cut", note: call.stopped ? "Stopped" : "Broken off" });
  speech?.change({ state: "" });
  call.speaker.close();
  call = speech = null;
  showControls();
}

function interrupt() {
  if (!turn || turn.cancelled) return;
  turn.cancelled = true;
  call.speaker.silence();
  call.microphone.stream.operate("cancel");
}

// The answer ends at once, and the words that the user has spoken are still written down.
function stop() {
  const { microphone } = call;
  interrupt();
  call.stopped = true;
  microphone.stop();
  setTimeout(() => microphone.stream?.abort(), PATIENCE_MS);
  showControls();
}

export function setUpTalk() {
  $("#start-talk").onclick = start;
  $("#stop-talk").onclick = stop;
  $("#end-turn").onclick = () => call.microphone.stream.operate("finalize");
  $("#interrupt").onclick = interrupt;
  onEscape(interrupt);
  $(".new", view).onclick = () => {
    shelf.putAside();
    restore(null);
    announce("The last conversation is under Saved.");
  };
  rememberForm($(".settings", view), "settings.talk");
  shelf.resume();
}
