"""NVIDIA's load tool measures the server. Nothing here depends on how fast it is."""

import csv
import json
import os
import re
import subprocess

import pytest

from bench.protocol import write_repository
from tests.e2e.server.harness import MODEL, PATIENCE, Server, pieces


def profile(server, model, folder, *flags, protocol="grpc"):
    """Checks that its results are consistent and agree with the server's, and gives its report."""
    program = os.environ.get("PARLEY_PERF_ANALYZER")
    assert program, "PARLEY_PERF_ANALYZER is not set; use ./dev test"
    address = server.http_address if protocol == "http" else server.address
    command = [program, "-i", protocol, "-u", address, "-m", model, "-f", folder / "out.csv"]
    # Three windows, by count, so that a slow machine makes them longer and not empty.
    command += ["--measurement-mode=count_windows", "--measurement-request-count=30"]
    command += ["--stability-percentage=100000", "--concurrency-range=2", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stdout + done.stderr

    (row,) = csv.DictReader((folder / "out.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert 0 < float(row["p50 latency"]) <= float(row["p99 latency"])
    assert float(row["Server Compute Infer"]) > 0
    stats = server.client().get_inference_statistics(model).model_stats[0].inference_stats
    for count in ("Request count", "Successful request count"):
        assert 90 <= int(re.search(rf"{count}: (\d+)", done.stdout)[1]) <= stats.success.count
    assert stats.fail.count == 0
    return done.stdout


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_an_onnx_model(parley, tmp_path, protocol):
    repository = write_repository(tmp_path / "models", "onnxruntime")
    with Server(parley, "--model-repository", repository) as server:
        profile(server, "identity", tmp_path, "--shape=INPUT0:1000", protocol=protocol)


def test_the_speech_model(serve, speech, tmp_path):
    chunks = pieces(speech, 3200)[:10]
    sequence = [
        {"WAV_DATA": {"content": c.astype(float).tolist(), "shape": [len(c)]}} for c in chunks
    ]
    (tmp_path / "speech.json").write_text(json.dumps({"data": [sequence]}))
    with serve("--exit-timeout-secs", 1) as server:
        flags = ["--async", "--streaming", f"--input-data={tmp_path / 'speech.json'}"]
        report = profile(server, MODEL, tmp_path, *flags)
        assert int(re.search(r"Sequence count: (\d+)", report)[1]) >= 5
        assert server.client().get_inference_statistics(MODEL).model_stats[0].batch_stats


@pytest.mark.parametrize("mode", ["--sync", "--async"])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_sequences_of_unary_calls(serve_examples, tmp_path, protocol, mode):
    with serve_examples("--exit-timeout-secs", 1) as server:
        report = profile(server, "simple_sequence", tmp_path, mode, protocol=protocol)
        assert int(re.search(r"Sequence count: (\d+)", report)[1]) >= 2
