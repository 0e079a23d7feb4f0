"""./dev bench speak"""

import argparse
import json
import os
import queue
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import soundfile
import tritonclient.grpc as triton

from bench.options import PROGRAM, ROOT, add_paths, add_report, describe_machine, positive
from bench.process import BenchError, on_cores, output, two_cores, warm
from bench.report import Findings, table
from bench.results import ResultFile
from bench.server import Server, cpu_seconds, start_parley
from bench.word_errors import WordErrors, count_errors
from tests.support.processes import children

JSON_VERSION = 1
THREADS = {"one-core": 1, "two-cores": 2}
_FOLDER = Path(__file__).parent

# Writes a text's sound to a file. Gives the seconds to the first sound, and the CPU seconds.
Speak = Callable[[str, Path], tuple[float, float]]


@dataclass(frozen=True)
class Row:
    engine: str
    first_seconds: float
    cpu_seconds: float
    audio_seconds: float
    scored: WordErrors


def _cpu_with_children(server: Server) -> float:
    """eSpeak NG is a child process."""
    return server.cpu_seconds() + sum(map(cpu_seconds, children(server.proc.name)))


@contextmanager
def _parley(arguments: argparse.Namespace, threads: int, scratch: Path) -> Iterator[Speak]:
    flags = ["--model", f"say={arguments.voice}", "--threads", str(threads)]
    core = two_cores()[0] if threads == 1 else None
    received: queue.SimpleQueue[tuple[float, Any, Any]] = queue.SimpleQueue()
    with (
        start_parley(arguments.program, flags, scratch, core) as server,
        triton.InferenceServerClient(server.address) as client,
    ):
        client.start_stream(
            lambda result, error: received.put((time.perf_counter(), result, error))
        )

        def speak(text: str, path: Path) -> tuple[float, float]:
            tensor = triton.InferInput("text_input", [1], "BYTES")
            tensor.set_data_from_numpy(np.array([text.encode()], dtype=object))
            cpu, began = _cpu_with_children(server), time.perf_counter()
            client.async_stream_infer("say", [tensor], enable_empty_final_response=True)
            pieces = []
            while True:
                when, result, error = received.get()
                if error:
                    raise BenchError(str(error))
                if result.as_numpy("AUDIO") is None:
                    break
                pieces.append((when, result))
            samples = np.concatenate([piece.as_numpy("AUDIO") for _, piece in pieces])
            soundfile.write(path, samples, pieces[0][1].as_numpy("SAMPLE_RATE").item())
            return pieces[0][0] - began, _cpu_with_children(server) - cpu

        yield speak


@contextmanager
def _piper(arguments: argparse.Namespace, threads: int) -> Iterator[Speak]:
    command = [arguments.peer_python, _FOLDER / "peer.py", arguments.voice, threads]
    with subprocess.Popen(
        on_cores(threads, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def speak(text: str, path: Path) -> tuple[float, float]:
            assert process.stdout is not None
            print(json.dumps([text, str(path)]), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise BenchError("piper-tts ended early")
            first, cpu = json.loads(line)
            return first, cpu

        yield speak


def _read_back(arguments: argparse.Namespace, said: dict[Path, str], scratch: Path) -> WordErrors:
    flags = ["--model", arguments.whisper, "--language=en", "--output-dir", scratch / "heard"]
    output(arguments.program, "transcribe", *flags, *said)
    heard = {path: (scratch / "heard" / f"{path.stem}.txt").read_text() for path in said}

    def normalized(texts: dict[Path, str]) -> dict[str, str]:
        file = scratch / "texts.json"
        file.write_text(json.dumps({path.stem: ["en", text] for path, text in texts.items()}))
        script = ROOT / "bench/whisper/peer/normalize.py"
        return dict(json.loads(output(arguments.peer_python, script, file)))

    return count_errors(normalized(said), normalized(heard))


def _measure(part: str, arguments: argparse.Namespace, scratch: Path) -> Findings:
    threads = THREADS[part]
    texts = (_FOLDER / "sentences.txt").read_text().splitlines() * arguments.repeats
    with _parley(arguments, threads, scratch) as parley, _piper(arguments, threads) as piper:
        engines = {"Parley": parley, "piper-tts": piper}
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in engines}
        said: dict[str, dict[Path, str]] = {name: {} for name in engines}
        for speak in engines.values():
            speak(max(texts, key=len), scratch / "warm.wav")
        for index, text in enumerate(texts):
            for name, speak in engines.items():
                path = scratch / f"{name}-{index}.wav"
                times[name].append(speak(text, path))
                said[name][path] = text
                time.sleep(0.05)  # The peer's threads spin for a while after a run.
    rows = [
        Row(
            name,
            median(first for first, _ in times[name]),
            sum(cpu for _, cpu in times[name]),
            sum(soundfile.info(path).duration for path in said[name]),
            _read_back(arguments, said[name], scratch),
        )
        for name in engines
    ]
    cells = [
        {
            "Engine": row.engine,
            "First sound, median ms": f"{1000 * row.first_seconds:.0f}",
            "CPU, s": f"{row.cpu_seconds:.2f}",
            "Sound, s": f"{row.audio_seconds:.0f}",
            "Word errors": f"{row.scored.errors} of {row.scored.words}",
        }
        for row in rows
    ]
    ratios = (
        f"Parley takes {rows[0].first_seconds / rows[1].first_seconds:.2f} of the peer's time to "
        f"the first sound, and {rows[0].cpu_seconds / rows[1].cpu_seconds:.2f} of its CPU time."
    )
    title = f"{len(texts)} sentences; threads: {threads}"
    return Findings(title, [table(cells), ratios], {"rows": [asdict(row) for row in rows]})


def run(arguments: argparse.Namespace) -> bool:
    file = ResultFile(arguments.json, JSON_VERSION, list(THREADS))
    if arguments.report:
        file.print(arguments.parts)
        return True
    if None in (arguments.voice, arguments.whisper, arguments.peer_python):
        raise BenchError("give --voice, --whisper and --peer-python, or run ./dev bench speak")
    machine = (
        f"{describe_machine()}; {arguments.voice.stem}, read back by {arguments.whisper.name}."
    )
    print(machine, flush=True)
    warm(arguments.voice)

    def measure(part: str) -> Findings:
        with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
            return _measure(part, arguments, Path(scratch))

    return file.run(arguments.parts, measure, machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add, env = parser.add_argument, os.environ.get
    add("--parts", nargs="+", choices=THREADS, default=list(THREADS), help="default: all")
    add("--repeats", type=positive, default=3, metavar="N", help="passes over the 50 sentences (3)")
    add_report(parser)
    paths = [
        ("--voice", env("PARLEY_TEST_VOICE"), "the voice's .onnx file"),
        ("--whisper", env("PARLEY_TEST_WHISPER_BASE"), "the folder of the model that reads back"),
        ("--peer-python", env("PARLEY_PIPER_PYTHON"), "a Python that has piper-tts"),
    ]
    add_paths(parser, "speak", [PROGRAM, *paths])
