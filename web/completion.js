// A streamed chat completion, in OpenAI's protocol.
import { request } from "./api.js";
import { connectionLost, failure, plain } from "./errors.js";

// The data of each server-sent event. The server's have one line each.
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield line.slice(5).trim();
  }
}

// `onText` gets each piece of the text and of the reasoning before it.
// Resolves to the reason for the answer's end, and the usage.
export async function complete(body, signal, onText) {
  const json = { ...body, stream: true, stream_options: { include_usage: true } };
  const end = {};
  for await (const data of eventsOf(await request("v1/chat/completions", { json, signal }))) {
    if (data === "[DONE]") return end;
    const { error, choices, usage } = JSON.parse(data);
    if (error) throw failure(plain(error.message), { code: error.code });
    const [choice] = choices;
    const { content, reasoning_content: reasoning } = choice?.delta ?? {};
    if (content || reasoning) onText(content ?? "", reasoning ?? "");
    end.reason = choice?.finish_reason ?? end.reason;
    end.usage = usage ?? end.usage;
  }
  throw connectionLost();
}
