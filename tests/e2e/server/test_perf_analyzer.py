"""NVIDIA's load tool measures the server. Nothing here depends on how fast it is."""

import json
import re

from bench.perf_analyzer import profile
from bench.protocol import write_repository
from tests.e2e.server.harness import MODEL, Server, pieces

# By count, so that a slow machine makes the windows longer and not empty.
COUNTED = ["--measurement-mode=count_windows", "--measurement-request-count=30"]


def check(result, server, model):
    """What it reports is consistent, and agrees with the server's statistics."""
    stats = server.client().get_inference_statistics(model).model_stats[0].inference_stats
    assert result.requests_per_second > 0
    assert 0 < result.p50_us <= result.p99_us
    assert 0 < result.server_compute_us <= result.p99_us
    for count in ("Request count", "Successful request count"):
        assert 90 <= int(re.search(rf"{count}: (\d+)", result.report)[1]) <= stats.success.count
    assert stats.fail.count == 0


def test_an_onnx_model(parley, tmp_path):
    with Server(parley, "--model-repository", write_repository(tmp_path, "onnxruntime")) as server:
        flags = [*COUNTED, "--shape=INPUT0:100000", "--concurrency-range=2"]
        check(profile(server.address, "identity", 1, flags), server, "identity")


def test_the_speech_model(serve, speech, tmp_path):
    chunks = pieces(speech, 3200)[:10]
    sequence = [
        {"WAV_DATA": {"content": c.astype(float).tolist(), "shape": [len(c)]}} for c in chunks
    ]
    (tmp_path / "speech.json").write_text(json.dumps({"data": [sequence]}))
    with serve("--exit-timeout-secs", 1) as server:
        flags = [*COUNTED, "--async", "--streaming", "--concurrency-range=2"]
        result = profile(server.address, MODEL, 1, [*flags, f"--input-data={tmp_path}/speech.json"])
        check(result, server, MODEL)
        assert int(re.search(r"Sequence count: (\d+)", result.report)[1]) >= 5
        assert server.client().get_inference_statistics(MODEL).model_stats[0].batch_stats
