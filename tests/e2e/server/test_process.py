"""Starting and stopping the server, and its limits."""

import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, Server, eventually, silence


def test_sigterm_finishes_what_is_running(serve, speech, sample):
    with serve() as server:
        stream = server.stream()
        stream.ask(speech[:RATE], start=True)
        server.process.terminate()
        server.wait_for_log("stopping")
        assert server.client().is_server_live() and not server.client().is_server_ready()
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*shutting down"):
            stream.ask(speech[:RATE], 2, start=True)
        assert stream.ask(speech[RATE:], end=True).text == sample.text
        assert server.process.wait(PATIENCE) == 0
        with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            stream.next()
        assert "cutting off" not in server.log


@pytest.mark.parametrize(("timeout", "signals"), [(1, 1), (3600, 2)])
def test_the_deadline_or_a_second_signal_cuts_streams_off(serve, speech, timeout, signals):
    with serve("--exit-timeout-secs", timeout) as server:
        stream = server.stream()
        stream.ask(speech[:RATE], start=True)
        stream.send(speech.tobytes() * 100)
        for _ in range(signals):
            server.process.terminate()
            server.wait_for_log("stopping")
        assert server.process.wait(PATIENCE) == 0
        server.wait_for_log("cutting off 1 open")


def test_a_port_in_use_is_an_error(parley, model_dir, server):
    port = server.address.rpartition(":")[2]
    done = parley("serve", "--model", model_dir, "--grpc-port", port, status=1)
    assert f"cannot listen on {server.address}" in done.stderr


def test_wrong_use_and_missing_models(parley, tmp_path):
    assert "nvidia/parakeet-tdt-0.6b-v3" in parley("serve", status=1).stderr
    assert "NAME=SOURCE" in parley("serve", "--model", "a=", status=2).stderr
    assert "--max-streams" in parley("serve", "--model", "a", "--max-streams", 0, status=2).stderr
    assert str(tmp_path) in parley("serve", "--model", f"a={tmp_path}", status=1).stderr


def test_a_model_is_named_after_its_folder(parley, model_dir):
    with Server(parley, "--model", f"{model_dir}/") as server:
        assert server.client().is_model_ready(model_dir.name)


def test_limits_on_requests_and_calls(serve):
    with serve("--max-request-bytes", 10_000, "--max-calls", 2) as server:
        with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*10000"):
            server.infer(silence(1))
        streams = [server.stream(), server.stream()]
        streams[0].ask(bytes(6000), start=True, parameters={"encoding": "file"})
        with pytest.raises(InferenceServerException, match="--max-request-bytes"):
            streams[0].ask(bytes(6000))
        streams[1].ask(silence(0.1), 2, start=True)
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*--max-calls"):
            server.infer(silence(0.1))
        assert server.client().is_server_live()
        streams[0].client.stop_stream()
        assert eventually(lambda: server.infer(silence(0.1))).text == ""


def test_call_threads_do_not_preempt_the_workers(server):
    policies = defaultdict(set)
    for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # gRPC's own threads come and go
            name = (thread / "comm").read_text().strip()
            policies[name].add(os.sched_getscheduler(int(thread.name)))
    ours = os.sched_getscheduler(0)
    assert policies["parley-worker"] == {ours}
    assert policies["parley-calls"] == {os.SCHED_BATCH if ours == os.SCHED_OTHER else ours}


def test_the_example_prints_the_words(server, sample):
    example = Path(sample.path).with_name("triton_stream.py")
    done = subprocess.run(
        [sys.executable, example, server.address, MODEL, sample.path],
        capture_output=True,
        text=True,
        check=True,
        timeout=PATIENCE,
    )
    lines = done.stdout.splitlines()
    assert lines[-1] == sample.text and len(set(lines)) > 5
