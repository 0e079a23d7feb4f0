"""./dev bench whisper"""

import argparse
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import soundfile

from bench import corpus
from bench.corpus import Clip
from bench.options import DATA, PROGRAM, add_paths, add_report, describe_machine, positive
from bench.process import BenchError, warm
from bench.report import Findings
from bench.results import ResultFile
from bench.whisper import timing
from bench.whisper.comparison import Row, compare, tabulate
from bench.whisper.engines import PEER_PYTHON, Engine, Setup, make_setup

JSON_VERSION = 1
PARTS = ("files", "joined", "models")
MODELS = ("openai/whisper-tiny", "openai/whisper-base", "openai/whisper-small")
# Two of the peer's largest batches: of files, and of windows cut from the joined recording.
TRIAL_CLIPS = {"files": 32, "joined": 64}


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, setup: Setup) -> None:
        self._arguments, self._setup = arguments, setup
        self._clips = corpus.prepare(arguments.data / "librispeech", setup.scratch, arguments.first)
        if any(soundfile.info(clip.path).samplerate != timing.RATE for clip in self._clips):
            raise BenchError(f"the recordings must have {timing.RATE} samples a second")

    def measure(self, part: str) -> Findings:
        arguments, setup = self._arguments, self._setup
        seconds = sum(clip.seconds for clip in self._clips)
        work = (
            f"{len(self._clips)} utterances of librispeech, {seconds:.0f} s; "
            f"beam {arguments.beam}; threads: {setup.threads}."
        )
        if part == "models":
            engines = [self._parley(name, self._fetch(name)) for name in arguments.models]
            rows = [self._row(engine, self._clips) for engine in engines]
            return tabulate("The sizes", f"Parley in {arguments.precision}. {work}", rows)

        joined = part == "joined"
        clips, trial = self._clips, self._clips[: TRIAL_CLIPS[part]]
        if joined:
            clips = [timing.join(clips, setup.scratch / "joined.wav")]
            trial = [timing.join(trial, setup.scratch / "trial.wav")]
        title = "One long recording" if joined else "Separate files"
        description = f"{arguments.model}. {work}"
        rows = []
        if "parley" in arguments.engines:
            parley = self._parley(f"Parley {arguments.precision}", self._checkpoint)
            rows.append(self._row(parley, clips))
        if "faster-whisper" in arguments.engines:
            groups = setup.peers(self._converted, joined, arguments.beam)
            rows += [self._row(timing.fastest(group, trial), clips) for group in groups]
        if len(set(arguments.engines)) == 1:
            return tabulate(title, description, rows)
        return compare(title, description, rows[0], rows[1:])

    def _parley(self, name: str, checkpoint: Path) -> Engine:
        flags = [f"--precision={self._arguments.precision}", f"--beam-size={self._arguments.beam}"]
        return self._setup.parley(name, "--model", checkpoint, "--language=en", *flags)

    def _row(self, engine: Engine, clips: Sequence[Clip]) -> Row:
        return timing.measure_row(self._setup, engine, clips, self._arguments.repeats)

    def _fetch(self, source: str) -> Path:
        folder = self._setup.fetch(source)
        warm(folder)
        return folder

    @cached_property
    def _checkpoint(self) -> Path:
        return self._fetch(self._arguments.model)

    @cached_property
    def _converted(self) -> Path:
        return self._setup.convert(self._checkpoint)


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every part ran. A missed target is a result, not a failure."""
    file = ResultFile(arguments.json, JSON_VERSION, PARTS)
    if arguments.report:
        file.print(arguments.parts or PARTS)
        return True
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
        setup = make_setup(
            arguments.program, arguments.peer_python, Path(scratch), arguments.threads
        )
        machine = f"{describe_machine()}; {setup.describe_peer()}, in int8."
        print(machine, flush=True)
        benchmark = Benchmark(arguments, setup)
        return file.run(arguments.parts or ("files", "joined"), benchmark.measure, machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    engines = ("parley", "faster-whisper")
    add("--parts", nargs="+", choices=PARTS, help="default: files joined")
    add("--model", default=MODELS[1], metavar="SOURCE", help="default: %(default)s")
    add("--models", nargs="+", default=MODELS, metavar="SOURCE", help="for the part models")
    add("--engines", nargs="+", choices=engines, default=engines)
    add("--precision", choices=("fp32", "int8", "int4"), default="int8", help="Parley's")
    add("--beam", type=positive, default=1, metavar="N", help="default: %(default)s")
    add("--threads", type=positive, metavar="N", help="default: all cores")
    add("--first", type=positive, metavar="N", help="use only the first N utterances")
    add("--repeats", type=positive, default=1, metavar="N", help="report the median of N passes")
    add_report(parser)
    add_paths(parser, "whisper", [PROGRAM, DATA, PEER_PYTHON])
