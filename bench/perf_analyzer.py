"""Runs NVIDIA's perf_analyzer, which ./dev has put in $PARLEY_PERF_ANALYZER."""

import csv
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from bench.process import BenchError, capture, check, pinned

WINDOWS = 3  # It reports on the last three, and needs no more if it may call them stable.


@dataclass(frozen=True)
class Profile:
    requests_per_second: float
    p50_us: float
    p99_us: float
    server_compute_us: float  # As it has read from the server's statistics.
    report: str


def profile(
    address: str, model: str, seconds: float, flags: Sequence[str], core: int | None = None
) -> Profile:
    program = os.environ.get("PARLEY_PERF_ANALYZER")
    if not program:
        raise BenchError("PARLEY_PERF_ANALYZER is not set; use ./dev")
    with tempfile.NamedTemporaryFile("r", suffix=".csv") as results:
        command = [program, "-i", "grpc", "-u", address, "-m", model, "-f", results.name, *flags]
        command += [f"--measurement-interval={max(1, round(1000 * seconds / WINDOWS))}"]
        done = capture(pinned([*command, "--stability-percentage=100000"], core))
        check(done, program)
        rows = list(csv.DictReader(results))
    if len(rows) != 1:
        raise BenchError(f"perf_analyzer gave no result: {done.stdout}{done.stderr}")
    names = ("Inferences/Second", "p50 latency", "p99 latency", "Server Compute Infer")
    rate, p50, p99, compute = (float(rows[0][name]) for name in names)
    return Profile(rate, p50, p99, compute, done.stdout + done.stderr)
