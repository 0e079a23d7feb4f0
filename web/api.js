// HTTP requests to the server. Paths are relative, so that a proxy may add its own in front.
import { apiKey, askForKey } from "./api_key.js";
import { sentence } from "./format.js";

const POLL_TIMEOUT_MS = 30_000;

export const CONNECTION_LOST = "The connection to the server was lost. Check that it is running.";

// Its status is 0 if there was no response.
export class ServerError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export const unavailable = (message) => `The server cannot take this now: ${message}.`;

async function errorOf(response) {
  const { error } = (await response.json().catch(() => null)) ?? {};
  const message = String(error?.message ?? error ?? `the server answered with ${response.status}`);
  const { status } = response;
  return new ServerError(status === 503 ? unavailable(message) : sentence(message), status);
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
      throw new ServerError("The server cannot be reached. Check that it is running.");
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await errorOf(response);
    if (key === apiKey() && !(await askForKey({ refused: key !== "", polling }))) {
      throw new ServerError("This server needs an API key. Give one with the button above.", 401);
    }
  }
}
