"""Live audio."""

from typing import Any

from parley import _native
from parley._audio import Array, Audio, bytes_of, warn
from parley._transcript import Segment, Transcript, segment_of, transcript_of
from parley._waiting import wait, wait_async

Chunk = bytes | bytearray | memoryview | Audio | Array


def _segments(result: Any) -> list[Segment]:
    segments, warnings = result
    if warnings:
        warn(warnings)
    return segments and list(map(segment_of, segments))  # type: ignore[no-any-return]


class Stream:
    """From Recognizer.stream. The end of `with` finishes it, or after an exception closes it."""

    def __init__(self, native: _native.Stream, sample_rate: int) -> None:
        self._native = native
        self._sample_rate = sample_rate
        self._closed = False

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def transcript(self) -> Transcript:
        """All the final results so far."""
        return transcript_of(self._native.transcript())

    @property
    def text(self) -> str:
        return self.transcript.text

    def push(self, chunk: Chunk) -> list[Segment]:
        """Gives the utterances that the chunk closed, and then the partial one if it has words."""
        return _segments(wait(self._send(chunk)))

    async def push_async(self, chunk: Chunk) -> list[Segment]:
        return _segments(await wait_async(self._send(chunk)))

    def flush(self) -> list[Segment]:
        """Closes the open utterance and gives it. More audio may follow."""
        return _segments(wait(self._send(b"", finalize=True)))

    async def flush_async(self) -> list[Segment]:
        return _segments(await wait_async(self._send(b"", finalize=True)))

    def finish(self) -> Transcript:
        """Ends the audio, and gives the whole transcript."""
        if not self._closed:
            _segments(wait(self._send(b"", last=True)))
        return self.transcript

    async def finish_async(self) -> Transcript:
        if not self._closed:
            _segments(await wait_async(self._send(b"", last=True)))
        return self.transcript

    def close(self) -> None:
        """Ends the stream at once, and drops the open utterance."""
        self._closed = True
        self._native.cancel()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and not self._closed:
            _segments(wait(self._send(b"", last=True)))
        self.close()

    async def __aenter__(self) -> "Stream":
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        if error is None and not self._closed:
            _segments(await wait_async(self._send(b"", last=True)))
        self.close()

    def _send(self, chunk: object, finalize: bool = False, last: bool = False) -> _native.Task:
        if self._closed:
            raise ValueError("the stream has ended; open another with Recognizer.stream")
        if isinstance(chunk, Audio):
            if chunk.sample_rate != self._sample_rate:
                raise ValueError(
                    f"the audio has {chunk.sample_rate} Hz and the stream {self._sample_rate} Hz; "
                    "open the stream with the audio's sample_rate"
                )
            chunk = chunk.samples
        elif not isinstance(chunk, bytes) and (content := bytes_of(chunk)) is not None:
            chunk = content
        task = self._native.push(chunk, finalize, last)
        self._closed |= last
        return task
