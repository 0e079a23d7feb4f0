"""What a language model gives."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from parley import _native
from parley._waiting import RESULT, next_event, next_event_async

FinishReason = Literal["stop", "length", "interrupted"]


@dataclass(slots=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    seconds_to_first_token: float
    tokens_per_second: float


@dataclass(slots=True)
class TokenScore:
    logprob: float
    likeliest: list[tuple[int, float]]
    """Token ids, with their log-probabilities."""


@dataclass(slots=True)
class Candidate:
    text: str
    finish_reason: FinishReason
    reasoning: str = field(repr=False)
    tokens: list[int] = field(repr=False)
    scores: list[TokenScore] = field(repr=False)
    """One for each token, with the option logprobs."""


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments_json: str

    @property
    def arguments(self) -> dict[str, Any]:
        """Raises ValueError if the call was cut short."""
        return dict(json.loads(self.arguments_json))


@dataclass(slots=True, repr=False)
class Answer:
    """Its text, reasoning and finish_reason are those of the first candidate."""

    candidates: list[Candidate]
    usage: Usage
    tool_calls: list[ToolCall]

    @property
    def text(self) -> str:
        return self.candidates[0].text

    @property
    def reasoning(self) -> str:
        return self.candidates[0].reasoning

    @property
    def finish_reason(self) -> FinishReason:
        return self.candidates[0].finish_reason

    @property
    def message(self) -> dict[str, Any]:
        """To append to the messages of Engine.chat."""
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": c.arguments_json},
            }
            for c in self.tool_calls
        ]
        more = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {k: v for k, v in more.items() if v}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        calls = f", tool_calls={self.tool_calls}" if self.tool_calls else ""
        return f"Answer({self.text!r}, finish_reason={self.finish_reason!r}{calls})"


def answer_of(fields: Any) -> Answer:
    candidates, usage, calls = fields
    return Answer(
        [Candidate(*each[:-1], [TokenScore(*s) for s in each[-1]]) for each in candidates],  # type: ignore[call-arg]
        Usage(*usage),
        [ToolCall(*call) for call in calls],
    )


class AnswerStream:
    """The pieces of an answer's text, for `for` or `async for`.

    Closing or dropping it ends the answer, and a session keeps what had been written by then.
    """

    def __init__(self, task: _native.Task) -> None:
        self._task = task
        self._ended = False
        self.answer: Answer | None = None
        """The whole, once the pieces have run out."""

    def __iter__(self) -> "AnswerStream":
        return self

    def __next__(self) -> str:
        self._begin(StopIteration)
        return self._piece(next_event(self._task), StopIteration)

    def __aiter__(self) -> "AnswerStream":
        return self

    async def __anext__(self) -> str:
        self._begin(StopAsyncIteration)
        return self._piece(await next_event_async(self._task), StopAsyncIteration)

    def close(self) -> None:
        self._task.interrupt()

    __del__ = close

    def _begin(self, stop: type[Exception]) -> None:
        if self._ended:
            raise stop
        self._ended = True  # unless a piece comes

    def _piece(self, event: tuple[int, Any], stop: type[Exception]) -> str:
        if event[0] == RESULT:
            self.answer = answer_of(event[1])
            raise stop
        self._ended = False
        return str(event[1])
