// The Transcribe view: makes transcripts from the microphone and from files, and keeps them.
import { $, announce, enable, setText } from "./dom.js";
import { acceptChoice, acceptDrops } from "./drop.js";
import { Editor, newWork } from "./editor.js";
import { FileFeed } from "./file_feed.js";
import { clock, counted } from "./format.js";
import { Microphone } from "./microphone.js";
import { ModelChoice } from "./models.js";
import { Notice } from "./notice.js";
import { Recording } from "./recording.js";
import { Shelf } from "./shelf.js";
import { languageName, offerSettings, parametersFor } from "./speech_settings.js";
import { warningsOf } from "./warnings.js";
import { Words } from "./words.js";

// After this long, Stop can be pressed again to do without the last words.
const PATIENCE_MS = 5000;

const view = $("#transcribe-view");
const notice = new Notice($("[role=alert]", view));
const status = $("#transcribe-status");
const progress = $("#transcribe-progress");
const editor = new Editor(view, notice, () => {
  shelf.save();
  if (!job) showOutcome();
});
const shelf = new Shelf(view, "transcribe", { snapshot, restore, busy: () => job !== null });
const choice = new ModelChoice(view, "speech", () => {
  offerSettings(choice.model);
  showControls();
});

// The Microphone or FileFeed at work, as `source`; and whether it was `stopped` and is `waited` for.
let job = null;

function snapshot() {
  const { words, recording, ...rest } = editor.work;
  if (words.utterances.length === 0) return null;
  const media = recording && { id: recording.id, rate: recording.rate };
  return { title: rest.title, media: media?.id, body: { ...rest, words: words.state, media } };
}

async function restore(body) {
  const { media, words, ...rest } = body ?? {};
  const work = newWork({ ...rest, words: new Words(words), recording: media && new Recording(media.rate, media.id) });
  notice.clear();
  editor.open(work);
  showControls();
  showOutcome();
  if (!media) return;
  work.recording = await Recording.load(media);
  if (work === editor.work) editor.showRecording();
}

function showControls() {
  const heir = $("#transcribe-controls");
  for (const id of ["#record", "#choose-file"]) enable($(id), !job && choice.model, heir);
  enable($("#stop-transcribing"), job && !job.waited, heir);
  enable($(".saved", view), !job, heir);
  choice.locked = job !== null;
  const any = editor.work.title !== "";
  $("#transcript-empty").hidden = any;
  for (const id of ["#transcript-tools", "#transcript", "#transcript-footer", "#timeline-card"]) $(id).hidden = !any;
}

// The model may have read far beyond the words that it gave. It hears channels one after the other.
function reached({ utterances, end }, channels) {
  if (!(channels > 1)) return clock(end);
  const latest = utterances.reduce((most, { channel }) => Math.max(most, channel), 1);
  const last = utterances.findLast(({ channel }) => channel === latest)?.words.at(-1);
  return `${clock(last?.end ?? 0)} in channel ${latest} of ${channels}`;
}

function showOutcome() {
  const { title, words, warnings, languages, seconds, whole, channels } = editor.work;
  const count = words.all.length;
  const extent = whole ? clock(seconds) : `stopped at ${reached(words, channels)}`;
  const found = count > 0 || warnings.length > 0 || !whole ? counted(count, "word") : "no speech was heard";
  setText(status, title && [title, extent, found, ...languages.map(languageName)].join(" · "));
}

// Only now that there is something new does the last transcript leave the screen.
function begin(fields, live) {
  editor.finishEditing();
  shelf.putAside();
  editor.open(newWork(fields), live);
  showControls();
}

function showResult(result, channel = 0) {
  const { work } = editor;
  const utterance = work.words.take(result, channel);
  const warnings = warningsOf(result, work.title, work.recording.seconds);
  // Each channel has the warnings about the whole file.
  const isNew = ({ text, start }) => !work.warnings.some((old) => old.text === text && old.start === start);
  work.warnings.push(...warnings.filter(isNew));
  if (warnings.length > 0) editor.showWarnings();
  const { final, text, language } = result;
  if (final && text && language && !work.languages.includes(language)) work.languages.push(language);
  work.seconds = work.recording.seconds;
  editor.update(utterance);
  if (!utterance) return;
  work.recording.keep();
  shelf.save();
}

// `transcribe` resolves to whether it got to the end. Words stay after a fault.
async function run(source, transcribe) {
  const earlier = editor.work;
  job = { source };
  notice.clear();
  showControls();
  let whole = false;
  try {
    whole = await transcribe();
  } catch (error) {
    notice.show(error);
  }
  job = null;
  progress.hidden = true;
  const { work } = editor;
  if (work !== earlier) {
    Object.assign(work, { whole, seconds: work.recording.seconds });
    work.recording.flush();
    editor.update(work.words.close());
    if (source instanceof Microphone) editor.showRecording();
    shelf.save();
  }
  showControls();
  showOutcome();
}

function record() {
  const microphone = new Microphone($("#record-level"));
  const model = choice.use();
  setText(status, "Waiting for the microphone…");
  run(microphone, async () => {
    let recording;
    await microphone.run(
      { model: model.id, parameters: parametersFor(model, { isFile: false }) },
      {
        onStart: (rate) => (recording = new Recording(rate)),
        onAudio: (samples) => recording.add(samples),
        onMessage({ result }) {
          if (editor.work.recording !== recording) begin({ title: "Recording", recording }, true);
          if (!job.stopped) setText(status, "Listening…");
          if (result) showResult(result);
          if (result?.final && result.text) announce(result.text);
        },
      },
    );
    return !job.abandoned;
  });
}

function transcribeFile([file, ...others]) {
  if (!choice.model) return;
  if (job) return notice.show("Stop this transcription first, or wait for its end.");
  if (others.length > 0) return notice.show("Drop one recording at a time.");
  const feed = new FileFeed();
  const model = choice.use();
  const show = (doing, share) => {
    setText(status, `${doing} ${file.name}…`);
    progress.hidden = false;
    if (share > 0) progress.value = share;
    else progress.removeAttribute("value");
  };
  run(feed, async () => {
    let recording;
    let passes;
    const parameters = parametersFor(model, { isFile: true });
    show("Sending");
    await feed.run(
      file,
      { model: model.id, parameters },
      {
        onSent: (share) => show("Sending", share),
        onSound(samples, rate) {
          (recording ??= new Recording(rate)).add(samples);
          show("Reading");
        },
        onRead({ channels }) {
          passes = parameters.separate_channels ? channels : 1;
          if (!file.type.startsWith("audio/")) recording.video = file;
          begin({ title: file.name, recording, seconds: recording.seconds, channels: passes }, false);
          show("Transcribing");
        },
        onResult(result, channel) {
          showResult(result, channel);
          const end = result.words.at(-1)?.end;
          if (end) show("Transcribing", (Math.max(channel - 1, 0) + end / recording.seconds) / passes);
        },
      },
    );
    return !job.stopped;
  });
}

// The model may finish what it has heard. A double click must not cut that short.
function stop() {
  const stopping = job;
  if (job.stopped) {
    job.abandoned = true;
    return job.source.stream?.abort();
  }
  job.stopped = job.waited = true;
  setText(status, "Finishing…");
  job.source.stop();
  showControls();
  setTimeout(() => {
    stopping.waited = false;
    showControls();
  }, PATIENCE_MS);
}

export function setUpTranscribe() {
  $("#record").onclick = record;
  $("#stop-transcribing").onclick = stop;
  acceptChoice($("#choose-file"), $("#audio-file"), transcribeFile);
  acceptDrops(view, transcribeFile);
  addEventListener("pagehide", () => editor.work.recording?.flush());
  shelf.resume();
}
