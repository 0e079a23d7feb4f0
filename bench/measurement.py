"""Measures one engine on one corpus, in the same way for every engine."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from bench import blas
from bench.corpus import Clip
from bench.engines import Engine
from bench.process import BenchError, warm
from bench.word_errors import count_errors

_LOADING_RUNS = 5


@dataclass(frozen=True)
class Measurement:
    """Times are CPU seconds."""

    family: str
    engine: str
    blas_kernel: str
    audio_seconds: float
    first_start_seconds: float  # Loading with an empty cache.
    loading_seconds: float
    total_seconds: float
    peak_bytes: int
    errors: int
    words: int

    @property
    def decoding_per_audio_second(self) -> float:
        return (self.total_seconds - self.loading_seconds) / self.audio_seconds

    @property
    def total_per_audio_second(self) -> float:
        return self.total_seconds / self.audio_seconds

    @property
    def error_percent(self) -> float:
        return 100 * self.errors / self.words


def measure_engine(
    engine: Engine, clips: Sequence[Clip], blank: Clip, kernel: str, repeats: int
) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="parley-bench-cache-") as cache:
        env = blas.environment(kernel) | {"PARLEY_CACHE": cache}
        first, *loads = (engine.transcribe([blank], env)[0] for _ in range(1 + _LOADING_RUNS))
        warm(*(clip.path for clip in clips))
        runs = [engine.transcribe(clips, env) for _ in range(repeats)]
    loading = median(usage.cpu_seconds for usage in loads)
    total = median(usage.cpu_seconds for usage, _ in runs)
    if total <= loading:
        raise BenchError("decoding cannot be told from loading; use more utterances")
    scored = count_errors({clip.name: clip.text for clip in clips}, runs[0][1])
    return Measurement(
        family=engine.family,
        engine=engine.name,
        blas_kernel=kernel,
        audio_seconds=sum(clip.seconds for clip in clips),
        first_start_seconds=first.cpu_seconds,
        loading_seconds=loading,
        total_seconds=total,
        peak_bytes=max(usage.peak_bytes for usage, _ in runs),
        errors=scored.errors,
        words=scored.words,
    )
