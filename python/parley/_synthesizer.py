"""Text to speech."""

from __future__ import annotations

import os
from array import array
from typing import TYPE_CHECKING

from parley import _native
from parley._audio import Audio
from parley._model import Model
from parley._options import Source, SpeechOptions
from parley._progress import ProgressOption
from parley._waiting import wait, wait_async

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

    from typing_extensions import Unpack


class Speech:
    """The pieces of a text's sound, for `for` or `async for`. Each is computed on demand."""

    def __init__(self, native: _native.Speech) -> None:
        self._native = native
        self._ended = False
        self.sample_rate = native.sample_rate

    def __iter__(self) -> Iterator[Audio]:
        while not self._ended:
            samples, self._ended = wait(self._native.read())
            if samples:
                yield Audio(array("f", samples), self.sample_rate)

    async def __aiter__(self) -> AsyncIterator[Audio]:
        while not self._ended:
            samples, self._ended = await wait_async(self._native.read())
            if samples:
                yield Audio(array("f", samples), self.sample_rate)


class Synthesizer(Model[_native.Synthesizer]):
    """A Piper voice, by its name or file. It needs the system's espeak-ng. Thread-safe."""

    def __init__(
        self, model: Source = _native.DEFAULT_VOICE, *, progress: ProgressOption = None
    ) -> None:
        self._load(model, _native.Synthesizer.load(os.fsencode(model)), progress)

    @classmethod
    async def load_async(
        cls, model: Source = _native.DEFAULT_VOICE, *, progress: ProgressOption = None
    ) -> Synthesizer:
        task = _native.Synthesizer.load(os.fsencode(model))
        return await cls._load_async(model, task, progress)

    @property
    def speakers(self) -> list[str]:
        """What `speaker` may name. Empty if the voice has only one."""
        return self._native.speakers()

    def stream(self, text: str, **options: Unpack[SpeechOptions]) -> Speech:
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        return Speech(self._native.speak(text, options))

    def speak(self, text: str, **options: Unpack[SpeechOptions]) -> Audio:
        speech = self.stream(text, **options)
        return Audio(array("f", b"".join(piece.samples for piece in speech)), speech.sample_rate)

    async def speak_async(self, text: str, **options: Unpack[SpeechOptions]) -> Audio:
        speech = self.stream(text, **options)
        pieces = [piece.samples async for piece in speech]
        return Audio(array("f", b"".join(pieces)), speech.sample_rate)
