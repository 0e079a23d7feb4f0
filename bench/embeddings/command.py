"""./dev bench embeddings"""

import argparse
import base64
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

import numpy as np
from numpy.typing import NDArray

from bench.options import PROGRAM, PathFlag, add_paths, add_report, describe_machine, positive
from bench.process import BenchError
from bench.report import Findings, table
from bench.results import ResultFile
from bench.server import Server, start_parley
from bench.whisper.engines import PEER_PYTHON

ENCODER: PathFlag = ("--model", os.environ.get("PARLEY_TEST_ENCODER"), "all-MiniLM-L6-v2's folder")
PARTS = ("embeddings",)
PEER_BATCHES = (1, 8, 32)

Requests = Sequence[Sequence[str]]  # which are sent one after another


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    vectors: NDArray[np.float32]


def workloads() -> dict[str, Requests]:
    """From Python's language reference."""
    words = " ".join(topics[name] for name in sorted(topics)).split()
    text = " ".join(word for word in words if re.fullmatch(r"[A-Za-z]+[.,]?", word))
    sentences = [each for each in text.split(". ") if 5 <= each.count(" ") <= 40]
    passages = re.findall(r"(?:\S+ ){300}", text)
    return {
        "A query of 8 words": [[" ".join(each.split()[:8])] for each in sentences[:50]],
        "256 sentences": [sentences[:256]],
        "A passage of 300 words": [[each] for each in passages[:4]],
        "16 passages": [passages[:16]],
    }


def run_parley(server: Server, requests: Requests) -> Run:
    connection = http.client.HTTPConnection(server.addresses["HTTP"])
    connection.connect()
    vectors = []
    cpu, began = server.cpu_seconds(), time.perf_counter()
    for texts in requests:
        body = json.dumps({"input": texts, "encoding_format": "base64"}).encode()
        connection.request("POST", "/v1/embeddings", body)
        answer = json.load(connection.getresponse())
        if "error" in answer:
            raise BenchError(answer["error"]["message"])
        vectors += [np.frombuffer(base64.b64decode(e["embedding"]), "<f4") for e in answer["data"]]
    seconds = time.perf_counter() - began
    connection.close()
    return Run(seconds, server.cpu_seconds() - cpu, np.array(vectors))


def run_peer(peer: subprocess.Popen[str], requests: Requests, batch: int) -> Run:
    assert peer.stdin is not None and peer.stdout is not None
    print(json.dumps({"requests": requests, "batch": batch}), file=peer.stdin, flush=True)
    seconds, cpu_seconds, vectors = json.loads(peer.stdout.readline())
    time.sleep(0.2)  # Its threads spin for a while.
    return Run(seconds, cpu_seconds, np.array(vectors, np.float32))


def compare(
    server: Server, peer: subprocess.Popen[str], requests: Requests, repeats: int
) -> dict[str, float]:
    batches = PEER_BATCHES if len(requests[0]) > 1 else (1,)
    run_peer(peer, requests[:1], batches[-1])
    batch = min(batches, key=lambda size: run_peer(peer, requests, size).seconds)
    run_parley(server, requests)
    pairs = [
        (run_parley(server, requests), run_peer(peer, requests, batch)) for _ in range(repeats)
    ]
    figures = {"Largest difference": float(np.abs(pairs[0][0].vectors - pairs[0][1].vectors).max())}
    for name, runs in zip(("Parley", "Peer"), zip(*pairs, strict=True), strict=True):
        figures[f"{name}, ms"] = 1000 * median(each.seconds for each in runs) / len(requests)
        figures[f"{name}, CPU ms"] = 1000 * median(run.cpu_seconds for run in runs) / len(requests)
    return figures | {"Times as fast": figures["Peer, ms"] / figures["Parley, ms"]}


def measure(arguments: argparse.Namespace) -> Findings:
    model, threads = arguments.model, str(arguments.threads)
    command = [arguments.peer_python, Path(__file__).with_name("peer.py"), model, threads]
    flags = ["--model", f"embed={model}", "--threads", threads]
    with (
        tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch,
        start_parley(arguments.program, flags, Path(scratch), None) as server,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        assert peer.stdout is not None
        if not (version := peer.stdout.readline().strip()):
            raise BenchError("the peer did not start")
        figures = {
            name: compare(server, peer, requests, arguments.repeats)
            for name, requests in workloads().items()
        }
    rows = [
        {"Request": name} | {key: f"{value:.4g}" for key, value in row.items()}
        for name, row in figures.items()
    ]
    method = (
        f"{model.name} in fp32; threads: {threads}. Parley answers over HTTP. The peer is {version}"
        " in the caller's own process, at the fastest of its batch sizes."
    )
    return Findings("Embeddings", [method, table(rows)], figures)


def run(arguments: argparse.Namespace) -> bool:
    file = ResultFile(arguments.json, 1, PARTS)
    if arguments.report:
        file.print(PARTS)
        return True
    return file.run(PARTS, lambda _: measure(arguments), describe_machine())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--threads", type=positive, default=2, metavar="N", help="default: %(default)s")
    add("--repeats", type=positive, default=5, metavar="N", help="report the median of N passes")
    add_report(parser)
    add_paths(parser, "embeddings", [PROGRAM, ENCODER, PEER_PYTHON])
