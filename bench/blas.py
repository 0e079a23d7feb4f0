"""Finds the OpenBLAS kernels on which a peer runs fastest.

An OpenBLAS that is older than the processor can fall back to slow kernels, and a machine may pin
a kernel for all programs. Either would weaken the peer.
"""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.corpus import Clip
from bench.engines import Engine, Vosk
from bench.process import BenchError
from bench.word_errors import count_errors

AUTOMATIC = "automatic"
_CPU_FLAG_OF_KERNEL = {"Haswell": "avx2", "SkylakeX": "avx512vl"}
_TRIAL_SECONDS = 60
_ROUNDS = 3
_BROKEN_POINTS = 10  # This much more word error means that a kernel computes wrongly.


def environment(kernel: str) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return env if kernel == AUTOMATIC else env | {"OPENBLAS_CORETYPE": kernel}


def kernels() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    return [AUTOMATIC, *(kernel for kernel, flag in _CPU_FLAG_OF_KERNEL.items() if flag in flags)]


def fastest_kernel(engine: Engine, clips: Sequence[Clip], candidates: Sequence[str]) -> str:
    trial: list[Clip] = []
    for clip in clips:
        if sum(taken.seconds for taken in trial) < _TRIAL_SECONDS:
            trial.append(clip)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as phrases:
        if isinstance(engine, Vosk):
            # Composing the full graph would drown the difference between kernels in noise.
            print(*(clip.text.lower() for clip in trial), sep="\n", file=phrases, flush=True)
            engine = replace(engine, reuse=True, phrases=Path(phrases.name))
        return _race(engine, trial, candidates)


def _race(engine: Engine, trial: Sequence[Clip], candidates: Sequence[str]) -> str:
    references = {clip.name: clip.text for clip in trial}
    runs: list[tuple[float, float, str]] = []
    failure = ""
    for kernel in [*candidates] * _ROUNDS:
        try:
            usage, transcripts = engine.transcribe(trial, environment(kernel))
        except BenchError as error:
            failure = str(error)
            print(f"  {kernel} kernels: failed", file=sys.stderr)
        else:
            runs.append((usage.cpu_seconds, count_errors(references, transcripts).percent, kernel))
            print(f"  {kernel} kernels: {usage.cpu_seconds:.2f} s", file=sys.stderr)
    if not runs:
        raise BenchError(failure)
    limit = min(percent for _, percent, _ in runs) + _BROKEN_POINTS
    return min(run for run in runs if run[1] <= limit)[2]
