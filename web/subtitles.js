// SubRip, WebVTT and plain text, from lists of final words.
import { padded } from "./format.js";
import { joined } from "./words.js";

const LINE_COLUMNS = 42;
const MAX_CUE_SECONDS = 7;
const MIN_CUE_SECONDS = 1;
const MAX_PAUSE_SECONDS = 1;

const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/gu;
const lineOf = (words) => joined(words).replace(/[\p{Cc}\u2028\u2029]/gu, " ").trim();
const columns = (line) => [...line].length + (line.match(WIDE)?.length ?? 0);

// One line, or two that are as even as can be. Null if the words do not fit; one always does.
function wrap(words) {
  const whole = lineOf(words);
  if (words.length === 1 || columns(whole) <= LINE_COLUMNS) return [whole];
  let best = null;
  let bestWidth = LINE_COLUMNS + 1;
  for (let cut = 1; cut < words.length; ++cut) {
    const lines = [lineOf(words.slice(0, cut)), lineOf(words.slice(cut))];
    const width = Math.max(...lines.map(columns));
    if (width < bestWidth) [best, bestWidth] = [lines, width];
  }
  return best;
}

const pauseBefore = (words, index) => words[index].start - words[index - 1].end;

// A long pause, punctuation or a short pause makes the best break, and failing that the middle.
function bestBreak(words) {
  let [best, bestScore] = [1, -Infinity];
  for (let cut = 1; cut < words.length; ++cut) {
    const mark = /\p{Terminal_Punctuation}\W*$/u.test(words[cut - 1].word) ? 0.5 : 0;
    const score = mark + pauseBefore(words, cut) - 0.5 * ((2 * cut) / words.length - 1) ** 2;
    if (score > bestScore) [best, bestScore] = [cut, score];
  }
  return best;
}

function cuesOf(words) {
  const [start, end] = [words[0].start, words.at(-1).end];
  const flows = words.every((_, i) => i === 0 || pauseBefore(words, i) <= MAX_PAUSE_SECONDS);
  const lines = (words.length === 1 || (flows && end - start <= MAX_CUE_SECONDS)) && wrap(words);
  if (lines) return [{ start, end, lines: lines.filter(Boolean) }];
  const cut = bestBreak(words);
  return [...cuesOf(words.slice(0, cut)), ...cuesOf(words.slice(cut))];
}

// Each is shown long enough to read, unless the next one is due.
function timedCues(utterances) {
  const cues = utterances.flatMap(cuesOf).filter(({ lines }) => lines.length > 0);
  return cues.map((cue, i) => {
    const end = Math.max(cue.end, cue.start + MIN_CUE_SECONDS);
    return { ...cue, end: Math.max(Math.min(end, cues[i + 1]?.start ?? end), cue.start + 0.001) };
  });
}

function cueText({ start, end, lines }, decimalMark, escapes) {
  const stamp = (seconds) => {
    const ms = Math.round(seconds * 1000);
    const parts = [ms / 3_600_000, (ms / 60_000) % 60, (ms / 1000) % 60].map(Math.floor);
    return parts.map((part) => padded(part)).join(":") + decimalMark + padded(ms % 1000, 3);
  };
  const text = lines.join("\n").replace(/[&<>{}\\]/g, (sign) => escapes[sign] ?? sign);
  return `${stamp(start)} --> ${stamp(end)}\n${text}\n\n`;
}

// SubRip has no escapes, and players take these for markup. So they become look-alikes.
const SRT_ESCAPES = { "<": "‹", ">": "›", "{": "(", "}": ")", "\\": "∖" };
const VTT_ESCAPES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

// By the file name's extension.
export const FORMATS = {
  srt: {
    type: "application/x-subrip",
    write: (utterances) =>
      timedCues(utterances).map((cue, i) => `${i + 1}\n${cueText(cue, ",", SRT_ESCAPES)}`).join(""),
  },
  vtt: {
    type: "text/vtt",
    write: (utterances) =>
      `WEBVTT\n\n${timedCues(utterances).map((cue) => cueText(cue, ".", VTT_ESCAPES)).join("")}`,
  },
  txt: {
    type: "text/plain",
    write: (utterances) => utterances.map((words) => `${lineOf(words)}\n`).join(""),
  },
};
