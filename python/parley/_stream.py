"""Live audio."""

import threading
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
    return segments and list(map(segment_of, segments))


class Stream:
    """From Recognizer.stream. The end of `with` finishes it, or after an exception closes it."""

    def __init__(self, native: _native.Stream, sample_rate: int) -> None:
        self._native = native
        self._sample_rate = sample_rate
        self._closed = False
        self._ending = threading.Lock()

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
        self._send(chunk)
        return self._wait()

    async def push_async(self, chunk: Chunk) -> list[Segment]:
        self._send(chunk)
        return await self._wait_async()

    def push_nowait(self, chunk: Chunk) -> list[Segment]:
        """Queues the chunk, and gives the results that have come since the last call.

        It suits an audio callback, or one thread that feeds many streams.
        """
        self._send(chunk)
        return _segments(self._native.take())

    def flush(self) -> list[Segment]:
        """Closes the open utterance and gives it. More audio may follow."""
        self._send(b"", finalize=True)
        return self._wait()

    async def flush_async(self) -> list[Segment]:
        self._send(b"", finalize=True)
        return await self._wait_async()

    def finish(self) -> Transcript:
        """Ends the audio, and gives the whole transcript."""
        self._wait()  # so that the queue has room for the end
        self._end()
        self._wait()
        return self.transcript

    async def finish_async(self) -> Transcript:
        await self._wait_async()
        self._end()
        await self._wait_async()
        return self.transcript

    def close(self) -> None:
        """Ends the stream at once, and drops the open utterance."""
        self._closed = True
        self._native.cancel()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.finish()
        self.close()

    async def __aenter__(self) -> "Stream":
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        if error is None:
            await self.finish_async()
        self.close()

    def _wait(self) -> list[Segment]:
        return _segments(wait(self._native.drain()))

    async def _wait_async(self) -> list[Segment]:
        return _segments(await wait_async(self._native.drain()))

    def _end(self) -> None:
        with self._ending:
            if not self._closed:
                self._native.send(b"", False, True)
                self._closed = True

    def _send(self, chunk: object, finalize: bool = False) -> None:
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
        self._native.send(chunk, finalize, False)
