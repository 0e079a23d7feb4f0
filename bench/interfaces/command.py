"""./dev bench interfaces"""

import argparse
import os
import tempfile
from pathlib import Path

from bench import corpus
from bench.interfaces import chat, embeddings, speech, synthesis
from bench.interfaces.clients import connect
from bench.interfaces.timing import summarize
from bench.options import DATA, PROGRAM, ROOT, add_paths, add_report, describe_machine, positive
from bench.process import BenchError, two_cores
from bench.report import Findings
from bench.results import ResultFile
from bench.server import serve_alone

# The variable that names each part's model.
PARTS = {
    "kaldi": "PARLEY_TEST_MODEL",
    "whisper": "PARLEY_TEST_WHISPER_BASE",
    "parakeet": "PARLEY_TEST_PARAKEET",
    "chat": "PARLEY_TEST_LLM",
    "pictures": "PARLEY_TEST_VLM",
    "synthesis": "PARLEY_TEST_VOICE",
    "embeddings": "PARLEY_TEST_ENCODER",
}


def _measure(part: str, arguments: argparse.Namespace) -> Findings:
    model, rounds = getattr(arguments, part), arguments.repeats
    if model is None:
        raise BenchError(f"name a model with --{part}, or run ./dev bench interfaces")
    with (
        tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch,
        serve_alone(
            arguments.program, model, Path(scratch), two_cores()[0], "--wyoming-port=0"
        ) as server,
        connect(server) as clients,
    ):
        if part == "chat":
            timings = chat.measure_text(clients, rounds)
        elif part == "pictures":
            timings = chat.measure_pictures(clients, arguments.picture, rounds)
        elif part == "synthesis":
            timings = synthesis.measure(clients, rounds)
        elif part == "embeddings":
            timings = embeddings.measure(clients, rounds)
        else:
            clips = corpus.prepare(arguments.data / "librispeech", Path(scratch), None)
            timings = speech.measure(clients, clips, rounds)
    return summarize(model.name, timings, () if part == "kaldi" else speech.WITH_PARTIAL_RESULTS)


def run(arguments: argparse.Namespace) -> bool:
    file = ResultFile(arguments.json, 1, list(PARTS))
    if arguments.report:
        file.print(arguments.parts)
        return True
    machine = f"{describe_machine()}; the server has one core and one worker."
    print(machine, flush=True)
    return file.run(arguments.parts, lambda part: _measure(part, arguments), machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--repeats", type=positive, default=3, metavar="N", help="report the median of N runs")
    add_report(parser)
    models = [(f"--{part}", os.environ.get(name), "its model") for part, name in PARTS.items()]
    picture = ("--picture", ROOT / "docs/console.png", "it is scaled to two sizes")
    add_paths(parser, "interfaces", [PROGRAM, DATA, picture, *models])
