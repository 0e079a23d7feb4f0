"""./dev bench voice"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import corpus
from bench.corpus import Clip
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
from bench.process import BenchError, two_cores, warm
from bench.report import Findings
from bench.results import ResultFile
from bench.server import MODEL, start_parley
from bench.voice.beside_chat import measure_beside_chat
from bench.voice.turns import CHAT, VOICE, measure_turns

JSON_VERSION = 1
PARTS = ("pause", "finalize", "chat")


def _measure(
    part: str, arguments: argparse.Namespace, clips: Sequence[Clip], scratch: Path
) -> Findings:
    core, load_core = two_cores()
    flags = ["--model", f"{MODEL}={arguments.model}", "--model", f"{CHAT}={arguments.llm}"]
    flags += ["--voice", f"{VOICE}={MODEL},{CHAT}", "--threads", "1", "--max-streams", "10000"]
    with start_parley(arguments.program, flags, scratch, core) as server:
        if part == "chat":
            return measure_beside_chat(server, clips, arguments.live_seconds, load_core)
        with start_parley(arguments.program, flags, scratch, core) as chain:
            return measure_turns(
                clips, arguments.turns, part == "pause", server.address, chain.address
            )


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every part ran. A missed target is a result, not a failure."""
    file = ResultFile(arguments.json, JSON_VERSION, PARTS)
    if arguments.report:
        file.print(arguments.parts)
        return True
    if arguments.model is None or arguments.llm is None:
        raise BenchError("name the models with --model and --llm, or run ./dev bench voice")
    machine = f"{describe_machine()}; {arguments.model.name} and {arguments.llm.name}."
    print(machine, flush=True)
    warm(arguments.model, arguments.llm)
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
        clips = corpus.prepare(arguments.data / "librispeech", Path(scratch), None)
        return file.run(
            arguments.parts, lambda name: _measure(name, arguments, clips, Path(scratch)), machine
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--turns", type=positive, default=8, metavar="N", help="default: %(default)s")
    add("--live-seconds", type=above_zero, default=6, metavar="S", help="default: %(default)s")
    add_report(parser)
    add_paths(parser, "voice", [PROGRAM, DATA, SPEECH_MODEL, LLM])
