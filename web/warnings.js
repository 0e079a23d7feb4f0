// The recognizer's warnings, each with its place in the recording.
import { $, element } from "./dom.js";
import { plain } from "./errors.js";
import { clock } from "./format.js";

const MISSED = "No words were recognized here, in what seems to be speech. Listen to it.";
const MAX_LISTED = 50;

// Those of a result, as {text, start, end}. `seconds` is the length of the sound so far.
export function warningsOf({ warnings, missed = [], start, end }, fileName, seconds) {
  const others = warnings.filter((text) => !text.startsWith("no words were recognized"));
  const placeOf = (text) => {
    if (/truncated/.test(text)) return { start: Math.max(0, seconds - 1), end: seconds };
    return text.startsWith("file:") ? { start: 0, end: Math.min(1, seconds) } : { start, end };
  };
  return [
    ...missed.map((range) => ({ ...range, text: MISSED })),
    ...others.map((text) => ({ ...placeOf(text), text: plain(text, fileName) })),
  ];
}

// One line for each text, with a button for each of its places.
export function showWarnings(warnings, onChoose) {
  const lines = [...Map.groupBy(warnings, ({ text }) => text)].map(([text, places]) => {
    const buttons = places.slice(0, MAX_LISTED).map((place) => {
      const button = element("button", { class: "quiet small" }, clock(place.start));
      button.onclick = () => onChoose(place);
      return button;
    });
    return element("p", {}, text, " ", ...buttons);
  });
  $("#warnings").replaceChildren(...lines);
}
