"""./dev bench python"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from bench import corpus
from bench.options import (
    DATA,
    ROOT,
    SPEECH_MODEL,
    add_paths,
    add_report,
    describe_machine,
    positive,
)
from bench.process import BenchError, capture, check
from bench.report import Findings, table
from bench.results import ResultFile

PARTS = {"files": ["files"], "streams": ["nowait", "threads", "asyncio"]}  # the ways of Python
FILES = 200
STREAM_SAMPLES = 160_000


def measure(part: str, arguments: argparse.Namespace) -> Findings:
    build, model = arguments.build, arguments.model
    script = [sys.executable, Path(__file__).with_name("driver.py"), model]
    commands = {"C++": [build / "bin/library_driver", model, part]}
    commands |= {f"Python, {way}": [*script, way] for way in PARTS[part]}
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    texts = set()
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
        files = [
            c.path for c in corpus.prepare(arguments.data / "librispeech", Path(scratch), FILES)
        ]
        if part == "streams":
            speech = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
            files = [Path(scratch, "all.wav")]
            soundfile.write(files[0], np.resize(speech, arguments.streams * STREAM_SAMPLES), 16000)
        for _ in range(arguments.repeats):
            for name, command in commands.items():
                done = capture(
                    [*command, *files], os.environ | {"PYTHONPATH": str(build / "python")}
                )
                check(done, name)
                cpu, _newline, text = done.stdout.partition("\n")
                seconds[name].append(float(cpu))
                texts.add(text)
    if len(texts) > 1:
        raise BenchError("the runs gave different words")
    medians = {name: median(each) for name, each in seconds.items()}
    rows = [
        {"Caller": name, "CPU s": f"{cpu:.3f}", "Over C++": f"{cpu / medians['C++'] - 1:+.1%}"}
        for name, cpu in medians.items()
    ]
    title = f"{len(files)} files" if part == "files" else f"{arguments.streams} live streams"
    return Findings(title, [f"{model.name}, without loading.", table(rows)], seconds)


def run(arguments: argparse.Namespace) -> bool:
    file = ResultFile(arguments.json, 1, list(PARTS))
    if arguments.report:
        file.print(arguments.parts)
        return True
    return file.run(arguments.parts, lambda part: measure(part, arguments), describe_machine())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--streams", type=positive, default=100, metavar="N", help="default: %(default)s")
    add("--repeats", type=positive, default=3, metavar="N", help="report the median of N runs")
    add_report(parser)
    add_paths(
        parser, "python", [SPEECH_MODEL, DATA, ("--build", ROOT / "build", "the build's folder")]
    )
