"""./dev bench voice"""

import argparse
import os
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
from bench.voice.barge_in import measure_barge_in
from bench.voice.beside_chat import measure_beside_chat
from bench.voice.call import CHAT, SAY, VOICE
from bench.voice.turns import choose, measure_turns

JSON_VERSION = 2
PARTS = ("turns", "second-pass", "barge-in", "chat")


def _measure(
    part: str, arguments: argparse.Namespace, clips: Sequence[Clip], scratch: Path
) -> Findings:
    flags = ["--model", f"{MODEL}={arguments.model}", "--model", f"{CHAT}={arguments.llm}"]
    if part == "chat":
        core, load_core = two_cores()
        flags += ["--threads", "1", "--max-streams", "10000"]
        with start_parley(arguments.program, flags, scratch, core) as server:
            return measure_beside_chat(server, clips, arguments.live_seconds, load_core)
    flags += ["--model", f"{SAY}={arguments.voice}", "--voice", f"{VOICE}={MODEL},{CHAT},{SAY}"]
    flags += ["--threads", "2"]
    with start_parley(arguments.program, flags, scratch, None) as server:
        utterances = choose(clips, arguments.turns, server.addresses["HTTP"])
        if part == "barge-in":
            return measure_barge_in(utterances, server.addresses["HTTP"])
    title = "Spoken turns"
    if part == "second-pass":
        title += ", with Parakeet as the second pass"
        flags += ["--second-pass", str(arguments.second_pass)]
    with (
        start_parley(arguments.program, flags, scratch, None) as voice,
        start_parley(arguments.program, flags, scratch, None) as chain,
    ):
        return measure_turns(title, utterances, voice.addresses["HTTP"], chain.addresses["HTTP"])


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every part ran. A missed target is a result, not a failure."""
    file = ResultFile(arguments.json, JSON_VERSION, PARTS)
    if arguments.report:
        file.print(arguments.parts)
        return True
    if None in (arguments.model, arguments.llm, arguments.voice, arguments.second_pass):
        raise BenchError("name all four models (see --help), or run ./dev bench voice")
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
    add("--turns", type=positive, default=30, metavar="N", help="default: %(default)s")
    add("--live-seconds", type=above_zero, default=6, metavar="S", help="default: %(default)s")
    add_report(parser)
    voice = ("--voice", os.environ.get("PARLEY_TEST_VOICE"), "a Piper voice's .onnx file")
    second_pass = ("--second-pass", os.environ.get("PARLEY_TEST_PARAKEET"), "Parakeet's folder")
    add_paths(parser, "voice", [PROGRAM, DATA, SPEECH_MODEL, LLM, voice, second_pass])
