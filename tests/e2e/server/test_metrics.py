"""Prometheus's own parser reads what requests over gRPC and REST have left."""

import json
import re
from urllib.request import urlopen

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import MODEL, RATE, Server, inputs, pieces, silence
from tests.e2e.server.language import BRIEF, CHAT, QUESTION, complete
from tests.e2e.server.rest import Answer, Metrics, connect, tensors, wait_until
from tests.e2e.server.tensors import SIXTEEN
from tests.e2e.server.test_voice import VOICE, sampling
from tests.fixtures.models import add_sub, write_model
from tests.support.docs import ROOT, run_example


@pytest.fixture(scope="module")
def shared(serve, chat_dir):
    flags = ["--model", f"{CHAT}={chat_dir}", "--voice", f"{VOICE}={MODEL},{CHAT}"]
    with serve(*flags, "--max-streams", 2, "--kv-cache-mb", 64, "--threads", 1) as running:
        yield running


@pytest.fixture
def server(shared):
    yield shared
    shared.close_clients()


def growth(server):
    """Gives a function that tells by how much a metric has grown since now."""
    before = Metrics(server)
    return lambda *key, **labels: Metrics(server).get(*key, **labels) - before.get(*key, **labels)


def test_the_manual_lists_exactly_what_both_ports_serve(server):
    with urlopen(f"http://{server.metrics_address}/metrics") as response:
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        page = response.read().decode()
    rows = re.findall(
        r"^\| (.*?) \| (Counter|Gauge|Histogram) ",
        (ROOT / "docs/reference/metrics.md").read_text(),
        re.M,
    )
    listed = [(name, kind.lower()) for names, kind in rows for name in re.findall("`(.*?)`", names)]
    listed = [row for row in listed if not row[0].startswith("nv_gpu_")]  # see test_gpu.py
    for text in (page, Metrics(server).page):
        assert sorted(re.findall(r"^# TYPE (\S+) (\S+)", text, re.M)) == sorted(listed)
    assert re.fullmatch(
        r"english has heard \d+\.\d s\n", run_example("reference/metrics.md", server)
    )


def test_the_machine_and_the_process(server):
    metrics = Metrics(server)
    assert 0 <= metrics.get("nv_cpu_utilization") <= 1
    total = metrics.get("nv_cpu_memory_total_bytes")
    assert 0 < metrics.get("nv_cpu_memory_used_bytes") < total
    assert 10e6 < metrics.get("process_resident_memory_bytes") < total
    assert 3 < metrics.get("process_open_fds") < metrics.get("process_max_fds")
    assert 0 < metrics.get("nv_model_load_duration_secs", MODEL) < 600
    assert metrics.get("process_cpu_seconds_total") > 0.1
    assert metrics.get("parley_max_sequences") == 2


def test_a_live_stream(server, speech):
    grown = growth(server)
    stream = server.stream()
    stream.ask(speech[:0], start=True, parameters={"segments": True})
    assert grown("parley_live_streams", MODEL) == grown("parley_open_sequences") == 1
    chunks = pieces(np.concatenate([speech, silence(2)]), RATE // 10)
    for i, chunk in enumerate(chunks):
        stream.send(chunk, end=i == len(chunks) - 1)
    finals = sum(response.result["final"] for response in stream.until_finals(len(chunks)))
    assert grown("parley_live_streams", MODEL) == grown("parley_open_sequences") == 0
    assert grown("parley_audio_seconds_total", MODEL) == pytest.approx(len(speech) / RATE + 2)
    assert grown("parley_final_latency_seconds_count", MODEL) == finals >= 2
    for name in ("parley_stream_lag_seconds", "nv_inference_first_response_histogram_ms"):
        assert grown(f"{name}_count", MODEL) == len(chunks) + 1
    # A request's time has its wait in the queue, and ends just after its lag is taken.
    lag = grown("parley_stream_lag_seconds_sum", MODEL) * 1e6
    assert grown("nv_inference_queue_duration_us", MODEL) < lag
    assert lag <= grown("nv_inference_request_duration_us", MODEL) + 1
    assert grown("parley_batch_size_count", MODEL) == grown("nv_inference_exec_count", MODEL) > 0


def test_a_stream_that_is_cut_off_is_no_longer_live(server, speech):
    server.stream().ask(speech[:100], start=True)
    assert Metrics(server).get("parley_live_streams", MODEL) == 1
    server.close_clients()
    wait_until(lambda: Metrics(server).get("parley_live_streams", MODEL) == 0)


def test_a_recording_is_not_live(server, speech):
    grown = growth(server)
    server.infer(speech[:RATE], parameters={"sample_rate": RATE // 2})
    assert grown("parley_audio_seconds_total", MODEL) == pytest.approx(2)
    assert grown("parley_stream_lag_seconds_count", MODEL) == 0
    assert grown("parley_final_latency_seconds_count", MODEL) == 0


def test_failures_have_their_reasons(server, speech):
    grown = growth(server)
    assert Answer(server, f"/v2/models/{MODEL}/infer", {"inputs": [3]}).error()
    stream = server.stream()
    for sequence in (1, 2):
        stream.ask(speech[:100], sequence, start=True)
    with pytest.raises(InferenceServerException, match="--max-streams"):
        server.infer(speech[:100])
    for sequence in (1, 2):
        stream.ask(speech[:100], sequence, end=True)
    for reason, count in {"OTHER": 1, "REJECTED": 1, "BACKEND": 0, "CANCELED": 0}.items():
        assert grown("nv_inference_request_failure", MODEL, reason=reason) == count
    assert grown("nv_inference_request_success", MODEL) == 4
    assert Metrics(server).get("nv_inference_pending_request_count", MODEL) == 0


def test_tokens_are_those_that_the_answers_report(server):
    grown = growth(server)
    body = {"text_input": QUESTION * 8, "stream": True, **BRIEF}
    last = Answer(server, f"/v2/models/{CHAT}/generate_stream", body).events[-1]
    results = [json.loads(last["RESULT"]), complete(server, QUESTION * 8, BRIEF).result]
    for name, key in {"prompt": "prompt", "prefix_hit": "cached", "generated": "output"}.items():
        reported = sum(result[f"{key}_tokens"] for result in results)
        assert grown(f"parley_{name}_tokens_total", CHAT) == reported > 0
    assert grown("parley_time_to_first_token_seconds_count", CHAT) == 2
    metrics = Metrics(server)
    total = metrics.get("parley_kv_cache_total_bytes", CHAT)
    assert 0 < metrics.get("parley_kv_cache_used_bytes", CHAT) < total
    assert 60 << 20 < total <= 64 << 20


def test_a_voice_conversation_counts_under_its_two_models(server, speech):
    grown = growth(server)
    stream = server.stream(VOICE)
    stream.ask([*inputs(speech[: 2 * RATE]), sampling(BRIEF)], start=True)
    assert grown("parley_live_streams", MODEL) == 1
    stream.ask(silence(0.1), end=True)
    assert grown("nv_inference_request_success", VOICE) == 2
    assert grown("parley_stream_lag_seconds_count", MODEL) == 2
    assert grown("parley_time_to_first_token_seconds_count", CHAT) == 1
    assert 0 < grown("parley_generated_tokens_total", CHAT) <= BRIEF["max_tokens"]


def test_batches_of_a_model_with_an_odd_name(parley, tmp_path):
    name = 'a "b" \\ {é}'
    write_model(tmp_path, name, "max_batch_size: 8", [add_sub()])
    rows = np.repeat(SIXTEEN, 5, axis=0)
    with Server(parley, "--model-repository", tmp_path) as server, connect(server) as client:
        client.infer(name, tensors(INPUT0=rows, INPUT1=rows))
        metrics = Metrics(server)
    assert (
        metrics.get("nv_inference_count", name) == metrics.get("parley_batch_size_sum", name) == 5
    )
    buckets = [metrics.get("parley_batch_size_bucket", name, le=le) for le in ("4", "6", "+Inf")]
    assert buckets == [0, 1, 1]
