"""One conversation with a language model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from parley import _native
from parley._answers import Answer, AnswerStream, Usage, answer_of
from parley._content import Content, content_of, parts_of
from parley._options import DecodeOptions, plain
from parley._waiting import wait, wait_async

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(slots=True)
class SessionState:
    tokens: int
    checkpoints: list[str]
    messages: list[dict[str, Any]]
    """As Engine.session takes them."""


def _state(tokens: int, checkpoints: list[str], turns: list[Any]) -> SessionState:
    messages = [{"role": role, "content": content_of(parts)} for role, parts in turns]
    return SessionState(tokens, checkpoints, messages)


class Session:
    """From Engine.session. Calls run in order, and one that fails or is cancelled changes nothing.

    It is thread-safe, and keeps its model alive.
    """

    def __init__(self, native: _native.Session) -> None:
        self._native = native

    @overload
    def generate(
        self, content: Content, *, stream: Literal[False] = False, **options: Unpack[DecodeOptions]
    ) -> Answer: ...

    @overload
    def generate(
        self, content: Content, *, stream: Literal[True], **options: Unpack[DecodeOptions]
    ) -> AnswerStream: ...

    def generate(
        self, content: Content, *, stream: bool = False, **options: Unpack[DecodeOptions]
    ) -> Answer | AnswerStream:
        """Adds to the user's turn, and answers it."""
        return self._answer(parts_of(content), stream, options)

    async def generate_async(self, content: Content, **options: Unpack[DecodeOptions]) -> Answer:
        task = self._native.generate(parts_of(content), False, plain(options))
        return answer_of(await wait_async(task))

    def prefill(self, content: Content) -> Usage:
        """Adds to the user's turn, and computes it ahead of decode."""
        return Usage(*wait(self._native.prefill(parts_of(content))))

    async def prefill_async(self, content: Content) -> Usage:
        return Usage(*await wait_async(self._native.prefill(parts_of(content))))

    @overload
    def decode(
        self, *, stream: Literal[False] = False, **options: Unpack[DecodeOptions]
    ) -> Answer: ...

    @overload
    def decode(
        self, *, stream: Literal[True], **options: Unpack[DecodeOptions]
    ) -> AnswerStream: ...

    def decode(
        self, *, stream: bool = False, **options: Unpack[DecodeOptions]
    ) -> Answer | AnswerStream:
        """Answers the user's open turn."""
        return self._answer(None, stream, options)

    async def decode_async(self, **options: Unpack[DecodeOptions]) -> Answer:
        return answer_of(await wait_async(self._native.generate(None, False, plain(options))))

    def score(self, targets: Sequence[Content], *, prompt: Content = "") -> list[float]:
        """The log-probability of each target as the answer to `prompt`. Neither is kept."""
        return list(wait(self._score(targets, prompt)))

    async def score_async(self, targets: Sequence[Content], *, prompt: Content = "") -> list[float]:
        return list(await wait_async(self._score(targets, prompt)))

    def select(self, candidate: int) -> None:
        """Continues from another of the last answer's `n` candidates."""
        wait(self._native.select(candidate))

    async def select_async(self, candidate: int) -> None:
        await wait_async(self._native.select(candidate))

    def checkpoint(self, label: str) -> None:
        wait(self._native.checkpoint(label))

    async def checkpoint_async(self, label: str) -> None:
        await wait_async(self._native.checkpoint(label))

    def rewind(self, label: str) -> None:
        """Goes back to a checkpoint, and drops the later ones."""
        wait(self._native.rewind(label))

    async def rewind_async(self, label: str) -> None:
        await wait_async(self._native.rewind(label))

    def clone(self) -> Session:
        return Session(wait(self._native.clone()))

    async def clone_async(self) -> Session:
        return Session(await wait_async(self._native.clone()))

    def state(self) -> SessionState:
        return _state(*wait(self._native.state()))

    async def state_async(self) -> SessionState:
        return _state(*await wait_async(self._native.state()))

    def interrupt(self) -> None:
        """Ends the running answer, and keeps what it has written."""
        self._native.stop(True)

    def cancel(self) -> None:
        """Makes the running and waiting calls raise RuntimeError."""
        self._native.stop(False)

    def _answer(
        self, parts: list[object] | None, stream: bool, options: Mapping[str, object]
    ) -> Answer | AnswerStream:
        task = self._native.generate(parts, stream, plain(options))
        return AnswerStream(task) if stream else answer_of(wait(task))

    def _score(self, targets: Sequence[Content], prompt: Content) -> _native.Task:
        if isinstance(targets, str):
            raise TypeError('targets must be a list, such as ["yes", "no"]')
        return self._native.score(parts_of(prompt), list(map(parts_of, targets)))
