"""`parley bench`, against the real server and against one that behaves as NVIDIA's back end."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import soundfile
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, silence

BRIEFLY = ("--warmup-secs", 0, "--duration-secs", 1, "--timeout-secs", PATIENCE)
FIXED_CHUNK = 8160


@pytest.fixture
def clip(speech, tmp_path):
    soundfile.write(tmp_path / "clip.wav", speech[RATE : RATE + 11200], RATE)  # 3.5 chunks
    return tmp_path / "clip.wav"


@pytest.fixture
def bench(parley):
    def run(address, *flags, status=0):
        done = parley(
            "bench", "--server", address, "--format=json", *BRIEFLY, *flags, status=status
        )
        return json.loads(done.stdout)

    return run


def test_live_streams_get_a_latency_for_each_chunk(bench, server, clip):
    report = bench(server.address, "--streams", 2, clip)
    (run,) = report["runs"]
    assert (report["model"], report["chunk_ms"], run["errors"]) == (MODEL, 200, 0)
    assert (run["partial_ms"]["count"], run["final_ms"]["count"]) == (7, 2)
    assert 0 < run["final_ms"]["p50"] <= run["final_ms"]["p99"]


def test_without_partials(bench, server, clip):
    (run,) = bench(server.address, "--streams", 1, "--no-partials", clip)["runs"]
    assert (run["partial_ms"]["count"], run["final_ms"]["count"]) == (0, 1)


def test_the_search_reports_each_run(parley, server, clip):
    flags = ["--server", server.address, *BRIEFLY, "--streams", 1, "--max-streams", 2, clip]
    lines = parley("bench", *flags, "--latency-bound-ms", 1000 * PATIENCE).stdout.splitlines()
    assert [line.split()[0] for line in lines[2:-1]] == ["1", "2"]
    assert lines[-1].endswith("ms: 2 (--max-streams)")
    done = parley("bench", *flags, "--latency-bound-ms", 0.001, status=1)
    assert "not even one stream" in done.stderr


def test_refusals_are_errors(bench, serve, clip):
    with serve("--max-streams", 1, "--exit-timeout-secs", 0) as full:
        full.stream().ask(silence(0.1), start=True)
        (run,) = bench(full.address, "--streams", 1, clip, status=1)["runs"]
    assert (run["errors"], run["final_ms"]["count"]) == (2, 0)
    assert "UNAVAILABLE" in run["first_error"]
    assert run["refusal_ms"]["count"] == 2


class FixedChunkServer(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Has fixed chunks, sets no final flag, and answers only a sequence's last request."""

    def __init__(self):
        self.requests = []

    def ModelMetadata(self, request, context):
        shapes = {"WAV_DATA": [-1, FIXED_CHUNK], "WAV_DATA_DIM": [-1, 1]}
        inputs = [{"name": name, "shape": shape} for name, shape in shapes.items()]
        return service_pb2.ModelMetadataResponse(inputs=inputs)

    def ModelStreamInfer(self, requests, context):
        for request in requests:
            self.requests.append(request)
            if request.parameters["sequence_end"].bool_param:
                text = {"outputs": [{"name": "TEXT"}], "raw_output_contents": [b"\5\0\0\0a b c"]}
                yield service_pb2.ModelStreamInferResponse(infer_response={"id": request.id} | text)


@pytest.fixture
def fixed_chunk_server():
    servicer, server = FixedChunkServer(), grpc.server(ThreadPoolExecutor(4))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield servicer
    server.stop(None).wait()


@pytest.mark.parametrize("pace", ["real-time", "flat-out"])
def test_a_server_with_fixed_chunks(bench, fixed_chunk_server, clip, pace):
    flags = ["--model", "kaldi_online", "--streams", 1, "--pace", pace]
    (run,) = bench(fixed_chunk_server.address, *flags, clip)["runs"]
    assert run["final_ms"]["count"] > 0
    heard = []
    for request in fixed_chunk_server.requests[:2]:
        assert [list(tensor.shape) for tensor in request.inputs] == [[1, FIXED_CHUNK], [1, 1]]
        assert [output.name for output in request.outputs] == ["TEXT"]
        samples, count = request.raw_input_contents
        assert len(samples) == 4 * FIXED_CHUNK
        heard += list(np.frombuffer(samples, np.float32, int.from_bytes(count, "little")))
    assert heard == list(soundfile.read(clip, dtype="int16")[0])


def test_the_word_error_rate(bench, fixed_chunk_server, clip, tmp_path):
    (tmp_path / "text").write_text("other x\nclip A B D E\n")
    flags = ["--model", "kaldi_online", "--reference", tmp_path / "text"]
    (run,) = bench(fixed_chunk_server.address, "--streams", 2, *flags, clip)["runs"]
    assert run["wer"] == {"percent": 50, "errors": 2, "words": 4, "recordings": 1}


def test_a_server_that_goes_away_ends_the_run(parley, serve, clip):
    with serve("--exit-timeout-secs", 0) as doomed:
        command = [parley, "bench", "--server", doomed.address, "--streams", "1"]
        command += ["--duration-secs", str(2 * PATIENCE), clip]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()  # The heading follows the connection.
            doomed.process.terminate()
            _, log = process.communicate(timeout=PATIENCE)
        doomed.process.wait(PATIENCE)
    assert process.returncode == 1
    assert b"errors with 1 streams" in log


def test_a_wrong_address_or_model_is_named(parley, server, clip):
    with socket.socket() as bound:  # Not listening, so it refuses connections.
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        assert f"{address} cannot be" in parley("bench", "--server", address, clip, status=1).stderr
    assert "HOST:PORT" in parley("bench", "--server", "127.0.0.1", clip, status=1).stderr
    done = parley("bench", "--server", server.address, "--model", "absent", clip, status=1)
    assert "absent" in done.stderr
