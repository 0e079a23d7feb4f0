// HTTP requests to the server. Paths are relative, so that a proxy may add its own in front.
import { apiKey, askForKey } from "./api_key.js";
import { busy, failure, plain, unreachable } from "./errors.js";

const POLL_TIMEOUT_MS = 30_000;

async function errorOf(response) {
  const { error } = (await response.json().catch(() => null)) ?? {};
  const { status } = response;
  const message = String(error?.message ?? error ?? `the server answered with ${status}`);
  if (status === 413) return failure("That is more than this server takes at once.", { status });
  // A proxy answers for a server that is gone.
  const made = { 502: unreachable, 503: busy, 504: unreachable }[status]?.();
  return Object.assign(made ?? failure(plain(message)), { status, code: error?.code });
}

// Gives a successful response. It asks for a key for as long as the server wants one.
export async function request(path, { json, signal, polling = false } = {}) {
  for (;;) {
    const key = apiKey();
    const response = await fetch(path, {
      method: json ? "POST" : "GET",
      headers: {
        ...(json && { "Content-Type": "application/json" }),
        ...(key && { Authorization: `Bearer ${key}` }),
      },
      body: json && JSON.stringify(json),
      cache: "no-store",
      signal: polling ? AbortSignal.timeout(POLL_TIMEOUT_MS) : signal,
    }).catch(() => {
      throw unreachable();
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await errorOf(response);
    if (key === apiKey() && !(await askForKey({ refused: key !== "", polling }))) {
      throw failure("This server needs an API key. Give one with the button above.", {
        status: 401,
        passing: true,
      });
    }
  }
}
