"""Embeddings, in OpenAI's two encodings."""

from functools import partial
from typing import Literal

from bench.embeddings.command import workloads
from bench.interfaces.clients import Clients
from bench.interfaces.timing import Timing, time_calls
from bench.server import MODEL

ENCODINGS: tuple[Literal["base64", "float"], ...] = ("base64", "float")


def _embed(clients: Clients, encoding: Literal["base64", "float"], texts: list[str], _: int) -> str:
    answer = clients.openai.embeddings.create(model=MODEL, input=texts, encoding_format=encoding)
    return f"{len(answer.data)} vectors"


def measure(clients: Clients, rounds: int) -> list[Timing]:
    timings = []
    for work, (texts, *_) in list(workloads().items())[:2]:
        calls = {f"OpenAI, {kind}": partial(_embed, clients, kind, [*texts]) for kind in ENCODINGS}
        timings += time_calls(clients.server, work, calls, rounds)
    return timings
