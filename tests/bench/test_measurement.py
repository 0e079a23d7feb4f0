import os
import sys
from pathlib import Path

import pytest

from bench import blas
from bench.corpus import Clip
from bench.measurement import measure_engine
from bench.process import BenchError, Usage, measure

CLIPS = [Clip(Path("a.wav"), 4, "one two"), Clip(Path("b.wav"), 6, "three four")]
BLANK = Clip(Path("blank.wav"), 0.1, "")


def python(code):
    return measure([sys.executable, "-S", "-c", code], os.environ)


def test_peak_memory_is_the_childs_own():
    ballast = b"x" * 200_000_000
    small, _ = python("pass")
    large, _ = python("b'x' * int('100000000')")
    assert small.peak_bytes < 50e6
    assert 100e6 < large.peak_bytes < len(ballast)


def test_cpu_time_covers_what_the_child_saw_itself():
    usage, output = python("import time; sum(range(10**6)); print(time.process_time())")
    assert usage.cpu_seconds >= float(output) > 0


def test_a_failure_carries_the_status_and_the_message():
    with pytest.raises(BenchError, match="status 1: no such model"):
        python("raise SystemExit('no such model')")


class CachingEngine:
    """Spends 30 s to fill its cache, 2 s to load and 0.5 s for each second of audio."""

    family = name = "Caching"

    def transcribe(self, clips, env):
        cached = Path(env["PARLEY_CACHE"]) / "graph"
        seconds = (2 if cached.exists() else 30) + sum(c.seconds / 2 for c in clips if c.text)
        cached.touch()
        return Usage(seconds, 1000 * len(clips)), {"a": "one two", "b": "three"}


def test_loading_is_kept_apart_from_decoding():
    row = measure_engine(CachingEngine(), CLIPS, BLANK, blas.AUTOMATIC, repeats=1)
    assert (row.first_start_seconds, row.loading_seconds) == (30, 2)
    assert (row.decoding_per_audio_second, row.total_per_audio_second) == (0.5, 0.7)
    assert (row.error_percent, row.peak_bytes) == (25, 2000)


class KernelSensitiveEngine:
    def transcribe(self, clips, env):
        assert "OPENBLAS_L2_SIZE" not in env
        kernel = env.get("OPENBLAS_CORETYPE", "fallback")
        if kernel == "crashes":
            raise BenchError("illegal instruction")
        words = {} if kernel == "wrong" else {clip.name: clip.text for clip in clips}
        return Usage({"fallback": 9, "good": 3, "wrong": 1}[kernel], 0), words


def test_a_peer_gets_its_fastest_working_kernels(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "pinned")
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "512")
    candidates = [blas.AUTOMATIC, "crashes", "wrong", "good"]
    assert blas.fastest_kernel(KernelSensitiveEngine(), CLIPS, candidates) == "good"
    with pytest.raises(BenchError, match="illegal instruction"):
        blas.fastest_kernel(KernelSensitiveEngine(), CLIPS, ["crashes"])
