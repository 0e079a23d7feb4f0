"""The protocol benchmark's load generator, against the server's own count."""

from pathlib import Path

import pytest

from bench.process import BenchError, capture, check
from bench.protocol import CASES, Endpoint, measure, write_repository
from tests.e2e.server.harness import Server


@pytest.mark.parametrize("case", ["throughput", "stream"])
def test_it_counts_only_answered_requests(parley, tmp_path, case):
    with Server(parley, "--model-repository", write_repository(tmp_path, "onnxruntime")) as server:
        endpoint = Endpoint(server.address, Path(f"/proc/{server.process.pid}"))
        row = measure(parley.path, endpoint, CASES[case], 1, None)
        stats = server.client().get_inference_statistics("identity").model_stats[0]
        assert 0 < row.requests_per_second < stats.inference_count
        assert 0 < row.p50_us <= row.p99_us


@pytest.mark.parametrize("call", ["unary", "stream"])
def test_a_refused_request_fails_the_run(parley, server, call):
    program = parley.path.with_name("protocol_load")
    with pytest.raises(BenchError, match="identity"):
        check(capture([program, server.address, "16", "2", "1", call]), program)
