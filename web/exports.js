// A transcript as a file. The server writes subtitles and tables, as it does for any other client.
import { request } from "./api.js";
import { joined } from "./words.js";

// Text needs no server, so that words can be saved when it is gone.
export async function exported(format, { title, words, seconds }) {
  const utterances = words.utterances.filter((utterance) => utterance.words.length > 0);
  if (format === "txt") {
    return utterances.map(({ channel, words }) => `${channel ? `[${channel}] ` : ""}${joined(words)}\n`).join("");
  }
  const segments = utterances.map(({ channel, words }) => ({
    channel,
    words: words.map(({ word, start, end, attached }) => ({ word, start, end, attached })),
  }));
  const json = { format, name: title, duration: Math.max(seconds, words.end), segments };
  return (await request("parley/export", { json })).blob();
}
