"""./dev bench accuracy"""

import argparse
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bench.accuracy.sets import SETS
from bench.options import DATA, PROGRAM, add_paths, add_report, describe_machine, positive
from bench.parakeet.peers import PARAKEET, TORCH_PYTHON, Peers
from bench.process import BenchError
from bench.report import Findings
from bench.results import ResultFile
from bench.whisper import timing
from bench.whisper.comparison import tabulate
from bench.whisper.engines import PEER_PYTHON, Engine, Setup, make_setup

JSON_VERSION = 1
WHISPER = "openai/whisper-base"
MODELS = ("default", PARAKEET, WHISPER, "faster-whisper")


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, setup: Setup) -> None:
        self._arguments, self._setup = arguments, setup

    def measure(self, name: str) -> Findings:
        arguments, (title, make) = self._arguments, SETS[name]
        rows, failures = [], {}
        with tempfile.TemporaryDirectory(dir=self._setup.scratch) as scratch:
            clips = make(arguments.data, Path(scratch), arguments.limit)
            for model in arguments.models:
                try:
                    engine = self._engine(model, len(clips))
                    rows.append(timing.measure_row(self._setup, engine, clips, repeats=1))
                except BenchError as error:
                    failures[model] = str(error)
        work = f"Recordings: {len(clips)}, of {sum(clip.seconds for clip in clips):.0f} s in all."
        return replace(tabulate(title, work, rows), failures=failures)

    def _engine(self, model: str, files: int) -> Engine:
        if model == "faster-whisper":
            return self._setup.peer_by_default(WHISPER, self._converted, files)
        if model == "transformers":
            return Peers(self._arguments.torch_python).transformers(self._setup.threads)
        return self._setup.parley_by_default(None if model == "default" else model)

    @cached_property
    def _converted(self) -> Path:
        return self._setup.convert(self._setup.fetch(WHISPER))


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every model ran."""
    file = ResultFile(arguments.json, JSON_VERSION, list(SETS))
    if arguments.report:
        file.print(arguments.sets)
        return True
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as name:
        setup = make_setup(arguments.program, arguments.peer_python, Path(name), arguments.threads)
        machine = (
            f"{describe_machine()}; {setup.describe_peer()}, in int8; threads: {setup.threads}. "
            "No engine is told the language."
        )
        print(machine, flush=True)
        return file.run(arguments.sets, Benchmark(arguments, setup).measure, machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    add(
        "--models",
        nargs="+",
        default=MODELS,
        metavar="MODEL",
        help="a SOURCE for Parley, default, faster-whisper, or transformers for Parakeet in fp32 "
        f"({' '.join(MODELS)})",
    )
    add("--threads", type=positive, metavar="N", help="default: all cores")
    add("--limit", type=positive, metavar="N", help="use only the first N utterances of each set")
    add_report(parser)
    add_paths(parser, "accuracy", [PROGRAM, DATA, PEER_PYTHON, TORCH_PYTHON])
