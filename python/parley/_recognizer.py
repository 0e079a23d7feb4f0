"""Recordings to text."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, Literal, overload

from parley import _native
from parley._audio import Audio, AudioSource, check_rate, recording_of, warn
from parley._model import Model
from parley._options import RecognizerOptions, Source, StreamOptions, TranscribeOptions, plain
from parley._progress import ProgressLine, ProgressOption
from parley._stream import Stream
from parley._transcript import Transcript, transcript_of
from parley._waiting import next_event, next_event_async, wait

if TYPE_CHECKING:
    from typing_extensions import Unpack

# How much is taken from an iterable at a time.
WINDOW = 256
WINDOW_BYTES = 256 << 20


class _Batch:
    """The recordings of one call, a window at a time."""

    def __init__(
        self,
        recognizer: _native.Recognizer,
        sources: Iterable[AudioSource],
        sample_rate: int | None,
        return_exceptions: bool,
        progress: ProgressOption,
        options: Mapping[str, object],
    ) -> None:
        if isinstance(sources, str | bytes | os.PathLike | Audio) or hasattr(sources, "read"):
            raise TypeError("transcribe_many takes a list of recordings; for one, use transcribe")
        check_rate(sample_rate)
        self._recognizer = recognizer
        self._total = len(sources) if isinstance(sources, Sized) else 0
        self._sources = iter(sources)
        self._sample_rate = sample_rate
        self._return_exceptions = return_exceptions
        self._options = options
        self._line = ProgressLine(progress)
        self._before = 0
        self._failure: Exception | None = None  # of the iterable itself
        self._closed = False
        # None stands for a recording whose result the task will give.
        self.window: list[Exception | None] = []
        self.task: _native.Task

    def start_window(self) -> bool:
        if self._failure:
            raise self._failure
        self._before += len(self.window)
        self.window = []
        recordings: list[_native.Recording] = []
        size = 0
        try:
            for source in itertools.islice(self._sources, WINDOW):
                size += self._add(source, recordings)
                if self._closed or size > WINDOW_BYTES:
                    break
        except Exception as error:
            if not self.window:
                raise
            self._failure = error
        if self.window:
            self.task = self._recognizer.transcribe(recordings, self._sample_rate, self._options)
        if self._closed:  # by the event loop, while this thread was reading
            self.close()
        return bool(self.window)

    def _add(self, source: AudioSource, recordings: list[_native.Recording]) -> int:
        try:
            recordings.append(recording_of(source, self._sample_rate))
        except (OSError, TypeError, ValueError) as error:
            self.window.append(error)
            return 0
        self.window.append(None)
        return recordings[-1].size()

    def report(self, _: str, fraction: float, __: float) -> None:
        total = max(self._total, self._before + len(self.window))
        self._line("transcribing", self._before + fraction * len(self.window), total)

    def result(self, item: Any) -> Transcript | Exception:
        self._line.clear()
        if not isinstance(item, Exception):
            transcript = transcript_of(item)
            warn(transcript.warnings)
            return transcript
        if self._return_exceptions:
            return item
        raise item

    def close(self) -> None:
        self._closed = True
        self._line.clear()
        if hasattr(self, "task"):
            self.task.cancel()

    def results(self) -> Iterator[Any]:
        try:
            while self.start_window():
                for error in self.window:
                    yield self.result(error or next_event(self.task, self.report)[1])
        finally:
            self.close()

    async def results_async(self) -> AsyncIterator[Any]:
        import asyncio

        try:
            # Reading files and copying arrays would hold up the loop.
            while await asyncio.to_thread(self.start_window):
                for error in self.window:
                    yield self.result(error or (await next_event_async(self.task, self.report))[1])
        finally:
            self.close()


class Recognizer(Model[_native.Recognizer]):
    """A speech model, by its name or folder. The first use of a name downloads it. Thread-safe."""

    def __init__(
        self,
        model: Source = _native.DEFAULT_SPEECH_MODEL,
        *,
        progress: ProgressOption = None,
        **options: Unpack[RecognizerOptions],
    ) -> None:
        self._load(model, _native.Recognizer.load(os.fsencode(model), plain(options)), progress)

    @classmethod
    async def load_async(
        cls,
        model: Source = _native.DEFAULT_SPEECH_MODEL,
        *,
        progress: ProgressOption = None,
        **options: Unpack[RecognizerOptions],
    ) -> Recognizer:
        task = _native.Recognizer.load(os.fsencode(model), plain(options))
        return await cls._load_async(model, task, progress)

    @property
    def languages(self) -> list[str]:
        """What `language` may name. Empty if that is not known."""
        return self._native.languages()

    def transcribe(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """Takes a path, bytes, a binary file, an Audio, or an array with its `sample_rate`.

        With `sample_rate`, bytes that do not start as a file does are samples in `encoding`.
        """
        [transcript] = self.transcribe_many(
            [audio], sample_rate=sample_rate, progress=progress, **options
        )
        return transcript

    async def transcribe_async(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        one = self.transcribe_many_async(
            [audio], sample_rate=sample_rate, progress=progress, **options
        )
        [transcript] = [each async for each in one]
        return transcript

    @overload
    def transcribe_many(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: Literal[False] = False,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript]: ...

    @overload
    def transcribe_many(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: bool,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | Exception]: ...

    def transcribe_many(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: bool = False,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | Exception]:
        """Transcribes the recordings together, and gives their results in order.

        A bad one raises in its turn, or with `return_exceptions` gives its exception.
        """
        return _Batch(
            self._native, audio, sample_rate, return_exceptions, progress, options
        ).results()

    @overload
    def transcribe_many_async(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: Literal[False] = False,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> AsyncIterator[Transcript]: ...

    @overload
    def transcribe_many_async(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: bool,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> AsyncIterator[Transcript | Exception]: ...

    def transcribe_many_async(
        self,
        audio: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        return_exceptions: bool = False,
        progress: ProgressOption = None,
        **options: Unpack[TranscribeOptions],
    ) -> AsyncIterator[Transcript | Exception]:
        batch = _Batch(self._native, audio, sample_rate, return_exceptions, progress, options)
        return batch.results_async()

    def stream(
        self, sample_rate: int, *, partial: bool = True, **options: Unpack[StreamOptions]
    ) -> Stream:
        """For live audio. The chunks of all streams are batched."""
        check_rate(sample_rate)
        return Stream(wait(self._native.open_stream(sample_rate, partial, options)), sample_rate)


_latest: Recognizer | None = None
# One for threads and one for event loops, since a loop must never wait for its own task.
_loading, _loading_async = threading.Lock(), threading.Lock()


def _loaded(model: Source, audio: AudioSource) -> Recognizer | None:
    _native.enter()  # before any lock, which a forked child may have inherited closed
    if isinstance(audio, str | os.PathLike):
        os.stat(audio)  # a wrong path should not cost a download
    latest = _latest
    return latest if latest and latest.model == model else None


def transcribe(
    audio: AudioSource,
    *,
    model: Source = _native.DEFAULT_SPEECH_MODEL,
    sample_rate: int | None = None,
    progress: ProgressOption = None,
    **options: Unpack[TranscribeOptions],
) -> Transcript:
    """As Recognizer.transcribe. The latest model stays loaded."""
    global _latest
    if not (recognizer := _loaded(model, audio)):
        with _loading:
            recognizer = _latest = _loaded(model, audio) or Recognizer(model, progress=progress)
    return recognizer.transcribe(audio, sample_rate=sample_rate, progress=progress, **options)


async def transcribe_async(
    audio: AudioSource,
    *,
    model: Source = _native.DEFAULT_SPEECH_MODEL,
    sample_rate: int | None = None,
    progress: ProgressOption = None,
    **options: Unpack[TranscribeOptions],
) -> Transcript:
    import asyncio

    global _latest
    while not (recognizer := _loaded(model, audio)):
        if not _loading_async.acquire(blocking=False):
            await asyncio.sleep(0.05)
            continue
        try:
            _latest = await Recognizer.load_async(model, progress=progress)
        finally:
            _loading_async.release()
    return await recognizer.transcribe_async(
        audio, sample_rate=sample_rate, progress=progress, **options
    )
