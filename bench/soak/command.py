"""./dev bench soak"""

import argparse
import os
import tempfile
from pathlib import Path

from bench import corpus
from bench.options import above_zero, add_paths, describe_machine, positive
from bench.process import BenchError
from bench.results import ResultFile
from bench.soak.run import Plan, soak
from bench.vosk_live import read_samples

ROOT = Path(__file__).resolve().parents[2]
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
    add, env, usual = parser.add_argument, os.environ.get, "default: %(default)s"
    add("--minutes", type=above_zero, default=30, metavar="M", help=usual)
    add("--clients", type=positive, default=12, metavar="N", help=usual)
    add("--reload-seconds", type=above_zero, default=15, metavar="S", help=usual)
    add("--seed", type=int, default=1, metavar="N", help=usual)
    add_paths(
        parser,
        [
            ("--json", ROOT / "build/bench/soak.json", "the file that receives the results"),
            ("--program", env("PARLEY_BIN", ROOT / "build/bin/parley"), "the parley program"),
            ("--data", env("PARLEY_TEST_DATA", ROOT.parent / "shared/data"), "the recordings"),
            ("--model", env("PARLEY_TEST_MODEL"), "the speech model"),
            ("--llm", env("PARLEY_TEST_LLM"), "SmolLM2-135M-Instruct"),
        ],
    )
