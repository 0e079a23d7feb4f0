// The Transcribe view.
import { $, announce, download, enable, setText, setToggle } from "./dom.js";
import { acceptChoice, acceptDrops } from "./drop.js";
import { FileFeed } from "./file_feed.js";
import { clock, counted, sentence } from "./format.js";
import { Microphone } from "./microphone.js";
import { ModelChoice } from "./models.js";
import { Player } from "./player.js";
import { Recording } from "./recording.js";
import { FORMATS } from "./subtitles.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { Words } from "./words.js";

const view = $("#transcribe-view");
const notice = $("[role=alert]", view);
const status = $(".status", view);
const progress = $("#transcribe-progress");
const downloads = view.querySelectorAll("[data-format]");

const choice = new ModelChoice(view, "speech", showControls);
const timeline = new Timeline($("#timeline"), $("#overview"), hear);
const player = new Player($("#player"), showPlaying);
const transcript = new Transcript($("#transcript"), {
  onChoose: hear,
  onFocus: (index) => timeline.reveal(words.all[index].start, words.all[index].end),
});

let words = new Words();
let warnings = new Set();
let title = "";
let heardSeconds = 0;
// The Microphone or FileFeed at work.
let job = null;
let stopped = false;

function showControls() {
  setToggle($("#record"), job !== null, "Record", "microphone");
  $("#record").disabled = !job && !choice.model;
  enable($("#choose-file"), !job && choice.model, $("#record"));
  choice.locked = job !== null;
  const any = words.all.length > 0;
  $("#transcript-empty").hidden = any || job !== null;
  for (const id of ["#transcript", "#transcript-footer", "#timeline-card"]) {
    $(id).hidden = !any && !job;
  }
  for (const button of downloads) button.disabled = words.utterances.length === 0;
}

function hear(index) {
  player.play(words.all[index]).catch((error) => setText(notice, error.message));
}

function showPlaying(seconds, word) {
  if (seconds === null) return transcript.markPlaying(-1);
  const next = words.all[words.indexAt(seconds)];
  transcript.markPlaying(word?.index ?? (next?.start <= seconds ? next.index : -1));
  timeline.showPlayhead(seconds);
}

function begin(name, audio, live) {
  [words, warnings, title, heardSeconds] = [new Words(), new Set(), name, 0];
  transcript.clear();
  timeline.reset(words, live);
  player.reset(audio);
  setText($("#warnings"), "");
  showControls();
}

function showResult(result) {
  transcript.show(words.take(result), result.final);
  heardSeconds = Math.max(heardSeconds, result.end);
  timeline.update(heardSeconds);
  for (const warning of result.warnings) warnings.add(sentence(warning));
  setText($("#warnings"), [...warnings].join("\n"));
  if (result.final) showControls();
}

// `work` resolves to whether all that it began was transcribed. Words stay after a fault.
async function run(source, work) {
  const earlier = words;
  [job, stopped] = [source, false];
  setText(notice, "");
  showControls();
  let whole = false;
  try {
    whole = await work();
  } catch (error) {
    setText(notice, error.message);
  }
  job = null;
  progress.hidden = true;
  showControls();
  const count = words.all.length;
  if (words === earlier || (count === 0 && !whole)) return setText(status, "");
  const extent = whole ? clock(heardSeconds) : `stopped at ${clock(heardSeconds)}`;
  const found = count > 0 || warnings.size > 0 ? counted(count, "word") : "no speech was heard";
  setText(status, `${title} · ${extent} · ${found}`);
  player.load();
}

function record() {
  const microphone = new Microphone($("#record-level"));
  let recording;
  setText(status, "Waiting for the microphone…");
  run(microphone, async () => {
    await microphone.run(
      { model: choice.model.id, parameters: { segments: true } },
      {
        onStart(rate) {
          recording = new Recording(rate);
          begin("Recording", () => recording.wav(), true);
          setText(status, "Listening…");
        },
        onAudio: (samples) => recording.add(samples),
        onResult(result) {
          showResult(result);
          if (result.final && result.text) announce(result.text);
        },
      },
    );
    return true;
  });
}

function transcribeFile([file, ...others]) {
  if (!choice.model) return;
  if (job) return setText(notice, "Stop this transcription first, or wait for its end.");
  if (others.length > 0) return setText(notice, "Drop one recording at a time.");
  const feed = new FileFeed();
  run(feed, async () => {
    begin(file.name, () => file, false);
    player.load();
    setText(status, `Transcribing ${file.name}…`);
    progress.hidden = false;
    progress.removeAttribute("value");
    await feed.run(file, choice.model.id, {
      onSent(share) {
        if (heardSeconds > 0) return;
        if (share < 1) progress.value = share;
        else progress.removeAttribute("value");
      },
      onResult(result) {
        showResult(result);
        if (heardSeconds > 0 && player.seconds > 0) progress.value = heardSeconds / player.seconds;
      },
    });
    return !stopped;
  });
}

// The first press lets the model finish what it has heard, and a second one does not wait.
function stop() {
  if (stopped) job.stream?.abort();
  stopped = true;
  setText(status, "Finishing…");
  job.stop();
}

export function setUpTranscribe() {
  $("#record").onclick = () => (job ? stop() : record());
  acceptChoice($("#choose-file"), $("#audio-file"), transcribeFile);
  acceptDrops(view, transcribeFile);
  for (const button of downloads) {
    const extension = button.dataset.format;
    const { type, write } = FORMATS[extension];
    button.onclick = () =>
      download(`${title.replace(/(?<=.)\.\w+$/, "")}.${extension}`, write(words.utterances), type);
  }
}
