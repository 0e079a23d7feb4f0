"""Times whole processes by the wall clock, in the same way for both engines."""

import json
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from bench.corpus import Clip
from bench.process import BenchError, Usage, measure
from bench.whisper.comparison import Row
from bench.whisper.engines import Engine, Setup
from bench.word_errors import count_errors

RATE = 16000
_LOADING_RUNS = 3


@dataclass(frozen=True)
class _Run:
    seconds: float
    usage: Usage
    texts: dict[str, str]


def join(clips: Sequence[Clip], path: Path) -> Clip:
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as joined:
        for clip in clips:
            joined.write(soundfile.read(clip.path, dtype="int16")[0])
    return Clip(path, sum(clip.seconds for clip in clips), " ".join(clip.text for clip in clips))


def _run(engine: Engine, clips: Sequence[Clip]) -> _Run:
    # NumPy's own threads would give the peer more than its share, and spin beside its workers.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    start = time.monotonic()
    usage, output = measure([*engine.command, *(clip.path for clip in clips)], env)
    seconds = time.monotonic() - start
    results = map(json.loads, output.splitlines())
    return _Run(seconds, usage, {Path(result["file"]).stem: result["text"] for result in results})


def fastest(engines: Sequence[Engine], clips: Sequence[Clip]) -> Engine:
    if len(engines) == 1:
        return engines[0]
    times = [_run(engine, clips).seconds for engine in engines]
    for engine, seconds in zip(engines, times, strict=True):
        print(f"Trial of {engine.name}: {seconds:.1f} s", file=sys.stderr, flush=True)
    return engines[times.index(min(times))]


def measure_row(setup: Setup, engine: Engine, clips: Sequence[Clip], repeats: int) -> Row:
    print(f"Running {engine.name}", file=sys.stderr, flush=True)
    empty = Clip(setup.scratch / "empty.wav", 0, "")
    soundfile.write(empty.path, np.zeros(0, np.int16), RATE)
    loading = median(_run(engine, [empty]).seconds for _ in range(_LOADING_RUNS))
    runs = [_run(engine, clips) for _ in range(repeats)]
    total = median(run.seconds for run in runs)
    if total <= loading:
        raise BenchError("decoding cannot be told from loading; use more utterances")
    texts = runs[0].texts
    scored = count_errors(
        setup.normalize({clip.name: (clip.language, clip.text) for clip in clips}),
        setup.normalize({clip.name: (clip.language, texts.get(clip.name, "")) for clip in clips}),
    )
    return Row(
        engine=engine.name,
        audio_seconds=sum(clip.seconds for clip in clips),
        loading_seconds=loading,
        total_seconds=total,
        cpu_seconds=median(run.usage.cpu_seconds for run in runs),
        peak_bytes=max(run.usage.peak_bytes for run in runs),
        errors=scored.errors,
        words=scored.words,
        texts=texts,
    )
