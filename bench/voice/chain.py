"""The three HTTP routes, chained as a careful client would: on connections that stay open, and
speaking the first clause as soon as it is written."""

import http.client
import io
import json
import re
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import soundfile

from bench.process import BenchError
from bench.server import MODEL
from bench.voice.call import CHAT, RATE, SAY, Samples

SYSTEM = "You are a helpful voice assistant. Answer in one sentence."
_BOUNDARY = "b7e1c0f4a9d2"


@dataclass(frozen=True)
class Chained:
    text: str
    milliseconds: float  # From the endpoint to the first sound.


def _post(link: http.client.HTTPConnection, route: str, body: bytes | object) -> Any:
    kind = f"multipart/form-data; boundary={_BOUNDARY}"
    if not isinstance(body, bytes):
        kind, body = "application/json", json.dumps(body).encode()
    link.request("POST", f"/v1/{route}", body, {"Content-Type": kind})
    response = link.getresponse()
    if response.status != http.HTTPStatus.OK:
        raise BenchError(f"/v1/{route} says: {response.read().decode()}")
    return response


def _form(samples: Samples, **fields: str) -> bytes:
    wav = io.BytesIO()
    soundfile.write(wav, samples, RATE, format="WAV")
    head = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
    text = "".join(f'{head}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    text += f'{head}"file"; filename="turn.wav"\r\n\r\n'
    return text.encode() + wav.getvalue() + f"\r\n--{_BOUNDARY}--\r\n".encode()


def speech_times(address: str, samples: Samples) -> tuple[float, float]:
    """Where the recognizer puts the first word's start and the last one's end."""
    fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
    with closing(http.client.HTTPConnection(address)) as link:
        body = _form(samples, model=MODEL, **fields)
        words = json.load(_post(link, "audio/transcriptions", body))["words"]
    return words[0]["start"], words[-1]["end"]


def _first_clause(link: http.client.HTTPConnection, text: str) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    request = {"model": CHAT, "messages": messages, "temperature": 0, "stream": True}
    clause = ""
    for line in _post(link, "chat/completions", request):
        if line.startswith(b"data: {"):
            clause += json.loads(line[6:])["choices"][0]["delta"].get("content") or ""
        if re.search(r"[,;:.?!]$", clause):
            break
    link.close()  # The rest of the answer would take time from the first sound.
    return clause


def chain(address: str, samples: Samples) -> Chained:
    with (
        closing(http.client.HTTPConnection(address)) as link,
        closing(http.client.HTTPConnection(address)) as chat,
    ):
        link.connect()
        chat.connect()
        body = _form(samples, model=MODEL)
        began = time.perf_counter()
        text = json.load(_post(link, "audio/transcriptions", body))["text"]
        request = {"model": SAY, "input": _first_clause(chat, text), "response_format": "pcm"}
        _post(link, "audio/speech", request).read(2)
        return Chained(text, 1000 * (time.perf_counter() - began))
