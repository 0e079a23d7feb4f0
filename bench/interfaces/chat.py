"""Answers to text and to pictures."""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from bench.interfaces.clients import TRITON, Clients
from bench.interfaces.timing import Call, Timing, time_calls
from bench.llm.quality import reference_prose
from bench.server import MODEL

TOKENS = 24


@dataclass(frozen=True)
class Question:
    text: str
    jpeg: bytes | None = None

    @property
    def urls(self) -> list[str]:
        if self.jpeg is None:
            return []
        return [f"data:image/jpeg;base64,{base64.b64encode(self.jpeg).decode()}"]

    def asked(self, ask: Callable[["Question"], int]) -> Call:
        def call(number: int) -> str:
            # A decoder ignores what follows a JPEG's end.
            jpeg = self.jpeg and self.jpeg + b"%d" % number
            return f"{ask(Question(f'Task {number}. {self.text}', jpeg))} tokens"

        return call


def _completion(clients: Clients, stream: bool, question: Question) -> int:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in question.urls]
    messages: Any = [
        {"role": "user", "content": [*images, {"type": "text", "text": question.text}]}
    ]
    create: Any = partial(
        clients.openai.chat.completions.create,
        model=MODEL,
        messages=messages,
        max_tokens=TOKENS,
        temperature=0,
    )
    last = (
        [*create(stream=True, stream_options={"include_usage": True})][-1] if stream else create()
    )
    return int(last.usage.completion_tokens)


def _response(clients: Clients, question: Question) -> int:
    images = [{"type": "input_image", "image_url": url} for url in question.urls]
    items: Any = [
        {"role": "user", "content": [*images, {"type": "input_text", "text": question.text}]}
    ]
    response: Any = clients.openai.responses.create(
        model=MODEL, input=items, max_output_tokens=TOKENS, temperature=0
    )
    return int(response.usage.output_tokens)


def _tensors(clients: Clients, protocol: str, question: Question) -> int:
    inputs = {"text_input": [question.text.encode()]}
    inputs |= {"image": [question.jpeg]} if question.jpeg else {}
    result = clients.infer(
        protocol, inputs, "RESULT", template=True, max_tokens=TOKENS, temperature=0
    )
    return int(json.loads(result.item())["output_tokens"])


def _measure(clients: Clients, questions: dict[str, Question], rounds: int) -> list[Timing]:
    ways: dict[str, Callable[[Question], int]] = {
        "Chat completion": partial(_completion, clients, False),
        "The same, streamed": partial(_completion, clients, True),
        "Response": partial(_response, clients),
        **{protocol: partial(_tensors, clients, protocol) for protocol in TRITON},
    }
    timings = []
    for work, question in questions.items():
        calls = {name: question.asked(way) for name, way in ways.items()}
        timings += time_calls(clients.server, work, calls, rounds)
    return timings


def measure_text(clients: Clients, rounds: int) -> list[Timing]:
    prose = " ".join(reference_prose().split()[:1000])
    questions = {
        "A question": Question("Tell me at length why the sky is blue."),
        "1,000 words": Question(f"{prose}\n\nWrite a long poem about the sea."),
    }
    return _measure(clients, questions, rounds)


def measure_pictures(clients: Clients, picture: Path, rounds: int) -> list[Timing]:
    questions = {}
    for width, height in ((451, 300), (4000, 3000)):
        jpeg = io.BytesIO()
        with Image.open(picture) as image:
            image.convert("RGB").resize((width, height)).save(jpeg, "JPEG", quality=90)
        questions[f"{width} by {height}"] = Question("Describe it in detail.", jpeg.getvalue())
    return _measure(clients, questions, rounds)
