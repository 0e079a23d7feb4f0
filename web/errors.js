// The server's errors and warnings, in the page's own words.
import { sentence } from "./format.js";

// `passing` errors no longer hold once the server answers again.
export const failure = (message, facts = {}) => Object.assign(new Error(message), facts);

export const unreachable = () =>
  failure("The server cannot be reached. Check that it is running.", { passing: true });

export const connectionLost = () =>
  failure("The connection to the server was lost. Check that it is running.", { passing: true });

export const busy = () =>
  failure("The server is too busy for this now. Try again in a moment.", { passing: true });

// Without the remedies that only an operator or a programmer can use.
export function plain(message, fileName = "") {
  const [cause, ...remedies] = message.replace(/ \(--[\w-]+\)/g, "").split("; ");
  const text = [cause, ...remedies.filter((remedy) => !/--|parameter|TMPDIR/.test(remedy))].join("; ");
  const named = fileName && /^file\b/.test(text);
  return named ? fileName + sentence(text).slice("file".length) : sentence(text);
}
