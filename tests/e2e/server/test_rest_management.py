"""The REST routes that describe and manage a server."""

import json

import pytest

from tests.e2e.server.harness import MODEL
from tests.e2e.server.rest import Answer, connect, refused, tensors
from tests.e2e.server.tensors import SIXTEEN
from tests.fixtures.models import add_sub, onnx_bytes

INPUTS = tensors(INPUT0=SIXTEEN, INPUT1=SIXTEEN * 0 + 1)


@pytest.fixture(scope="module")
def managed(serve_examples):
    flags = ["--model-control-mode", "explicit", "--load-model", "simple", "--allow-file-upload"]
    with serve_examples(*flags) as running:
        yield running


@pytest.fixture
def client(managed):
    with connect(managed) as connected:
        yield connected


def test_health_and_metadata(managed, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("simple", "1")
    assert not client.is_model_ready("simple", "2")
    assert "simple" not in Answer(managed, "/v2/models/none/ready").error()
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("simple")
    assert list(metadata) == ["name", "versions", "platform", "inputs", "outputs"]
    assert metadata["inputs"][0] == {"name": "INPUT0", "datatype": "INT32", "shape": [-1, 16]}
    with refused(404, "unknown model"):
        client.get_model_metadata("none")


def test_a_config_has_numbers_and_defaults(server):
    with connect(server) as client:
        config = client.get_model_config(MODEL)
    assert config["max_batch_size"] == 1
    assert config["model_transaction_policy"] == {"decoupled": True}
    assert config["sequence_batching"]["max_sequence_idle_microseconds"] == 60_000_000
    assert "dynamic_batching" not in config
    assert (config["model_warmup"], config["metric_tags"]) == ([], {})
    samples = {"name": "WAV_DATA", "data_type": "TYPE_FP32", "format": "FORMAT_NONE", "dims": [-1]}
    assert config["input"][0].items() >= samples.items()


def test_statistics_are_those_of_grpc(managed, client):
    client.infer("simple", INPUTS)
    (stats,) = client.get_inference_statistics("simple")["model_stats"]
    (other,) = managed.client().get_inference_statistics("simple").model_stats
    assert stats["inference_count"] == other.inference_count > 0
    assert stats["inference_stats"]["success"]["ns"] == other.inference_stats.success.ns
    assert stats["inference_stats"]["cache_hit"] == {"count": 0, "ns": 0}
    assert stats["batch_stats"][0]["batch_size"] == 1
    assert stats in client.get_inference_statistics()["model_stats"]


def test_loading_and_unloading(managed, client):
    name = "simple_string"
    assert {"name": name} in client.get_model_repository_index()
    client.load_model(name)
    ready = Answer(managed, "/v2/repository/index", {"ready": True}).json
    assert ready == [{"name": each, "version": "1", "state": "READY"} for each in ("simple", name)]
    config = client.get_model_config(name) | {"max_batch_size": 9}
    client.load_model(name, config=json.dumps(config))
    assert client.get_model_config(name)["max_batch_size"] == 9
    client.unload_model(name)
    assert not client.is_model_ready(name)
    with refused(500, "no model repository has"):
        client.load_model("none")


def test_a_load_with_files(client):
    files = {"file:1/model.onnx": onnx_bytes(add_sub("Sub", "Add")), "file:1/pad": bytes(2 << 20)}
    client.load_model("uploaded", config='{"backend": "onnxruntime"}', files=files)
    assert client.infer("uploaded", INPUTS).as_numpy("OUTPUT0")[0, 0] == -1
    client.unload_model("uploaded")


def test_log_settings(client):
    before = client.get_log_settings()
    assert before == {
        "log_file": "",
        "log_info": True,
        "log_warning": True,
        "log_error": True,
        "log_verbose_level": 0,
        "log_format": "default",
    }
    changes = {"log_warning": False, "log_verbose_level": 2, "log_format": "ISO8601"}
    client.update_log_settings(changes | {"log_info": None})
    assert client.get_log_settings() == before | changes


def test_trace_settings(client):
    before = client.get_trace_settings()
    assert (before["trace_level"], before["trace_rate"]) == (["OFF"], "1000")
    changes = {"trace_level": ["TIMESTAMPS", "TENSORS"], "trace_rate": "5"}
    assert client.update_trace_settings("simple", changes) == before | changes
    assert client.get_trace_settings() == before
    assert client.update_trace_settings("simple", dict.fromkeys(changes)) == before


def test_there_is_no_cuda(client):
    assert client.get_cuda_shared_memory_status() == []
    client.unregister_cuda_shared_memory()
    with refused(501, "no CUDA device"):
        client.register_cuda_shared_memory("r", "A" * 86 + "==", 0, 64)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("repository/index", b"{", 400, "not valid JSON"),
        ("repository/index", {"ready": 1}, 400, "true or false"),
        ("repository/index", {"a": "a" * (1 << 20)}, 400, "more than 1048576"),
        ("repository/models/simple/load", {"parameters": {"config": 1}}, 400, "wrong type"),
        ("repository/models/simple/load", {"parameters": {"file:1/a": "*"}}, 400, "base64"),
        ("repository/models/..%2Fsimple/load", {}, 400, "no folder's name"),
        ("repository/models/simple/unload", {"parameters": 1}, 400, "an object"),
        ("models/%FF/config", None, 400, "UTF-8"),
        ("models/none/trace/setting", None, 400, "unknown model"),
        ("trace/setting", {"trace_rate": "often"}, 400, "trace_rate"),
        ("logging", {"log_verbose_level": -1}, 400, "a uint32"),
        ("logging", {"log_file": "a"}, 501, "standard error"),
        ("systemsharedmemory/region/r/register", {"key": "k"}, 400, "byte_size is missing"),
        ("systemsharedmemory/unregister", {}, 501, "--allow-client-shm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_fault(managed, path, body, status, cause):
    assert cause in Answer(managed, f"/v2/{path}", body).error(status)
