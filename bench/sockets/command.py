"""./dev bench sockets"""

import argparse
import functools
import os
import resource
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import corpus
from bench.corpus import Clip
from bench.options import (
    DATA,
    PROGRAM,
    SPEECH_MODEL,
    above_zero,
    add_paths,
    add_report,
    describe_machine,
    positive,
)
from bench.process import BenchError, two_cores, warm
from bench.report import Findings
from bench.results import ResultFile
from bench.server import MODEL, start_parley
from bench.sockets.bounds import Start
from bench.sockets.burst import measure_burst
from bench.sockets.capacity import measure_capacity
from bench.sockets.memory import measure_memory
from bench.sockets.overload import estimate_capacity, measure_overload
from bench.sockets.ramp import SPAN_MODEL, measure_ramp
from bench.sockets.uploads import BUDGET_MB, measure_uploads

JSON_VERSION = 3
PARTS = ("memory", "capacity", "overload", "burst", "ramp", "uploads")
_SPAN_MODELS = ("PARLEY_TEST_WHISPER_BASE", "PARLEY_TEST_PARAKEET")


def _measure(
    part: str, arguments: argparse.Namespace, clips: Sequence[Clip], scratch: Path, core: int
) -> Findings:
    flags = ["--model", f"{MODEL}={arguments.model}", "--threads", "1", "--max-streams", "10000"]

    def starter(*more: str) -> Start:
        return functools.partial(start_parley, arguments.program, [*flags, *more], scratch, core)

    start = starter()
    if part == "ramp":
        if not arguments.span_models:
            raise BenchError("name the models with --span-models, or run ./dev bench sockets")
        starts = {m.name: starter(f"--model={SPAN_MODEL}={m}") for m in arguments.span_models}
        return measure_ramp(starts, clips)
    if part == "uploads":
        return measure_uploads(starter(f"--max-memory-mb={BUDGET_MB}"), clips)
    if part in ("overload", "burst"):
        capacity = arguments.capacity
        if capacity is None:
            with start() as server:
                capacity = estimate_capacity(server, clips, arguments.live_seconds)
        if part == "burst":
            return measure_burst(start, clips, arguments.live_seconds, capacity)
        admitting = functools.partial(start, admission=True)
        return measure_overload(admitting, clips, arguments.live_seconds, capacity)
    if part == "memory":
        return measure_memory(start, clips[0], arguments.sockets)
    with start() as server:
        return measure_capacity(server, clips, arguments.live_seconds)


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every part ran. A missed target is a result, not a failure."""
    file = ResultFile(arguments.json, JSON_VERSION, PARTS)
    if arguments.report:
        file.print(arguments.parts)
        return True
    if arguments.model is None:
        raise BenchError("name the model with --model, or run ./dev bench sockets")
    machine = f"{describe_machine()}; {arguments.model.name}."
    print(machine, flush=True)
    warm(arguments.model)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    core, load_core = two_cores()
    os.sched_setaffinity(0, {load_core})
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as name:
        scratch = Path(name)
        clips = corpus.prepare(arguments.data / "librispeech", scratch, None)
        return file.run(
            arguments.parts, lambda part: _measure(part, arguments, clips, scratch, core), machine
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--sockets", type=positive, default=1000, metavar="N", help="default: %(default)s")
    add("--capacity", type=positive, metavar="N", help="of one core; default: an estimate")
    add("--live-seconds", type=above_zero, default=12, metavar="S", help="default: %(default)s")
    add(
        "--span-models",
        nargs="+",
        type=Path,
        default=[Path(os.environ[name]) for name in _SPAN_MODELS if name in os.environ],
        metavar="PATH",
        help="for the ramp; default: Whisper base and Parakeet",
    )
    add_report(parser)
    add_paths(parser, "sockets", [PROGRAM, DATA, SPEECH_MODEL])
