"""Speech output, at the rate that each interface gives by default."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from wyoming.tts import Synthesize

from bench.interfaces.clients import TRITON, Clients, read_event
from bench.interfaces.timing import Timing, time_calls
from bench.options import ROOT
from bench.server import MODEL


def _openai(clients: Clients, encoding: str, text: str) -> int:
    create: Any = clients.openai.audio.speech.create
    return len(create(model=MODEL, voice="alloy", input=text, response_format=encoding).content)


def _tensors(clients: Clients, protocol: str, text: str) -> int:
    return int(clients.infer(protocol, {"text_input": [text.encode()]}, "AUDIO").nbytes)


async def _wyoming(clients: Clients, text: str) -> int:
    async with clients.wyoming() as client:
        await client.write_event(Synthesize(text).event())
        size = 0
        while (event := await read_event(client)).type != "audio-stop":
            size += len(event.payload or b"")
        return size


def _call(speak: Callable[[str], int], text: str, _: int) -> str:
    return f"{speak(text) // 1000} kB"


def measure(clients: Clients, rounds: int) -> list[Timing]:
    ways: dict[str, Callable[[str], int]] = {
        **{f"OpenAI, {kind}": partial(_openai, clients, kind) for kind in ("pcm", "mp3", "opus")},
        **{protocol: partial(_tensors, clients, protocol) for protocol in TRITON},
        "Wyoming": lambda text: asyncio.run(_wyoming(clients, text)),
    }
    sentences = (ROOT / "bench/speak/sentences.txt").read_text().splitlines()
    timings = []
    for work, text in {
        "A sentence": sentences[-1],
        "12 sentences": " ".join(sentences[-12:]),
    }.items():
        calls = {name: partial(_call, way, text) for name, way in ways.items()}
        timings += time_calls(clients.server, work, calls, rounds)
    return timings
