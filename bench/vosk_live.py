"""Live streams through Vosk on one thread, on the schedule of `parley bench`.

Reads a number of streams from each line of standard input, and answers with a line of JSON.
"""

import argparse
import heapq
import itertools
import json
import math
import sys
import time
import wave
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import vosk

RATE = 16000
BYTES_PER_SECOND = 2 * RATE
CHUNK_SECONDS = 0.2
CHUNK_BYTES = round(CHUNK_SECONDS * BYTES_PER_SECOND)
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Chunk(NamedTuple):
    due: float
    stream: int
    audio: bytes
    last: bool


@dataclass(frozen=True)
class Schedule:
    recordings: Sequence[bytes]
    warmup: float
    duration: float

    def chunks(self, stream: int, streams: int) -> Iterator[Chunk]:
        ramp_chunks = max(int(self.warmup / 2 / CHUNK_SECONDS), 1)
        due = CHUNK_SECONDS * (stream % ramp_chunks + stream / streams)
        for index in itertools.count(int(stream * GOLDEN_RATIO % 1 * len(self.recordings))):
            recording = self.recordings[index % len(self.recordings)]
            for at in range(0, len(recording), CHUNK_BYTES):
                audio = recording[at : at + CHUNK_BYTES]
                due += len(audio) / BYTES_PER_SECOND
                if due >= self.warmup + self.duration:
                    return
                yield Chunk(due, stream, audio, at + CHUNK_BYTES >= len(recording))


def percentiles(seconds: Sequence[float]) -> dict[str, float | None]:
    """In milliseconds, by the nearest rank."""
    ordered = sorted(seconds)
    ranks = {f"p{p}": math.ceil(len(ordered) * p / 100) for p in (50, 95, 99)}
    ranks["max"] = len(ordered)
    values = {name: 1000 * ordered[rank - 1] if ordered else None for name, rank in ranks.items()}
    return {"count": len(ordered), **values}


def _answer(recognizer: vosk.KaldiRecognizer, chunk: Chunk) -> None:
    if recognizer.AcceptWaveform(chunk.audio):
        recognizer.Result()
    elif not chunk.last:
        recognizer.PartialResult()
    if chunk.last:
        recognizer.FinalResult()


def _warmed(model: vosk.Model, schedule: Schedule, stream: int) -> vosk.KaldiRecognizer:
    """A recognizer that has already composed the graph states that its stream will need."""
    recognizer = vosk.KaldiRecognizer(model, RATE)
    for chunk in schedule.chunks(stream, stream + 1):
        _answer(recognizer, chunk)
    recognizer.FinalResult()
    return recognizer


def _run(
    recognizers: Sequence[vosk.KaldiRecognizer], schedule: Schedule, timeout: float
) -> dict[str, object]:
    streams = len(recognizers)
    partial: list[float] = []
    final: list[float] = []
    errors = 0
    origin, cpu = time.monotonic(), time.process_time()
    for chunk in heapq.merge(*(schedule.chunks(i, streams) for i in range(streams))):
        if (wait := origin + chunk.due - time.monotonic()) > 0:
            time.sleep(wait)
        _answer(recognizers[chunk.stream], chunk)
        latency = time.monotonic() - origin - chunk.due
        if chunk.due >= schedule.warmup:
            (final if chunk.last else partial).append(latency)
        if latency > timeout:
            errors += 1
            break
    busy = (time.process_time() - cpu) / (time.monotonic() - origin)
    for recognizer in recognizers:
        recognizer.FinalResult()
    return {
        "streams": streams,
        "partial_ms": percentiles(partial),
        "final_ms": percentiles(final),
        "errors": errors,
        "busy": busy,
    }


def read_samples(file: str) -> bytes:
    with wave.open(file) as audio:
        if (audio.getframerate(), audio.getnchannels()) != (RATE, 1) or not audio.getnframes():
            sys.exit(f"{file} must hold mono audio at {RATE} Hz")
        return bytes(audio.readframes(audio.getnframes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    for name in ("warmup", "duration", "timeout"):
        parser.add_argument(f"--{name}-secs", dest=name, type=float, required=True)
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()

    vosk.SetLogLevel(-1)
    model = vosk.Model(arguments.model)
    schedule = Schedule(
        list(map(read_samples, arguments.files)), arguments.warmup, arguments.duration
    )
    recognizers: list[vosk.KaldiRecognizer] = []
    for streams in map(int, sys.stdin):
        while len(recognizers) < streams:
            recognizers.append(_warmed(model, schedule, len(recognizers)))
        print(json.dumps(_run(recognizers[:streams], schedule, arguments.timeout)), flush=True)


if __name__ == "__main__":
    main()
