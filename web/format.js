// Numbers and messages as people read them.

export const padded = (number, width = 2) => String(number).padStart(width, "0");

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}

export const number = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value >= 100 ? 0 : value >= 1 ? 1 : 2 });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(share * 100)}%`;

export const duration = (seconds) =>
  seconds >= 1 ? `${number(seconds)} s` : `${number(seconds * 1000)} ms`;

export const bytes = (count) =>
  count >= 2 ** 30 ? `${number(count / 2 ** 30)} GiB` : `${number(count / 2 ** 20)} MiB`;

// The server's messages start in lower case and have no full stop.
export const sentence = (text) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
