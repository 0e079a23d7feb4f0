"""./dev bench soak"""

import argparse
import tempfile
from pathlib import Path

from bench import corpus
from bench.options import (
    DATA,
    LLM,
    PROGRAM,
    SPEECH_MODEL,
    above_zero,
    add_paths,
    add_report,
    describe_machine,
    positive,
)
from bench.process import BenchError
from bench.results import ResultFile
from bench.soak.run import Plan, soak
from bench.vosk_live import read_samples

JSON_VERSION = 1
PARTS = ["soak"]
_CLIPS = 40


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether the server passed."""
    file = ResultFile(arguments.json, JSON_VERSION, PARTS)
    if arguments.report:
        file.print(PARTS)
        return True
    if arguments.model is None or arguments.llm is None:
        raise BenchError("name the models with --model and --llm, or run ./dev bench soak")
    machine = f"{describe_machine()}; {arguments.model.name} and {arguments.llm.name}."
    print(machine, flush=True)
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as name:
        clips = corpus.prepare(arguments.data / "librispeech", Path(name), _CLIPS)
        plan = Plan(
            arguments.program,
            arguments.model,
            arguments.llm,
            [read_samples(str(clip.path)) for clip in clips],
            60 * arguments.minutes,
            arguments.clients,
            arguments.reload_seconds,
            arguments.seed,
        )
        return file.run(PARTS, lambda _: soak(plan, Path(name)), machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add, usual = parser.add_argument, "default: %(default)s"
    add("--minutes", type=above_zero, default=30, metavar="M", help=usual)
    add("--clients", type=positive, default=12, metavar="N", help=usual)
    add("--reload-seconds", type=above_zero, default=15, metavar="S", help=usual)
    add("--seed", type=int, default=1, metavar="N", help=usual)
    add_report(parser)
    add_paths(parser, "soak", [PROGRAM, DATA, SPEECH_MODEL, LLM])
