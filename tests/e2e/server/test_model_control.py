"""The three control modes, overrides, and what a load or an unload does to running work."""

import json
import shutil
import time

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, Server
from tests.e2e.server.tensors import first_output, refused
from tests.fixtures.models import add_sub, onnx_bytes, write_model

SWAPPED = add_sub("Sub", "Add")
EXPLICIT = ("--model-control-mode", "explicit")


def index(client):
    return [(m.name, m.version, m.state) for m in client.get_model_repository_index().models]


def until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def root(tmp_path):
    write_model(tmp_path / "models", "simple", graphs=[add_sub()])
    write_model(tmp_path / "models", "other", "version_policy { all {} }", [add_sub(), SWAPPED])
    return tmp_path / "models"


@pytest.fixture
def start(parley, root):
    return lambda *flags: Server(parley, "--model-repository", root, *flags)


def test_clients_cannot_load_or_upload_by_default(start):
    with start() as server:
        client = server.client()
        for call in (client.load_model, client.unload_model):
            with refused("UNAVAILABLE", "--model-control-mode explicit"):
                call("simple")
        assert [state for *_, state in index(client)] == ["READY"] * 3
    with start(*EXPLICIT) as server, refused("PERMISSION_DENIED", "--allow-file-upload"):
        server.client().load_model("new", config="{}", files={"file:1/model.onnx": b""})


def test_explicit_loads_and_unloads(start):
    with start(*EXPLICIT, "--load-model", "simple") as server:
        client = server.client()
        assert index(client) == [("other", "", ""), ("simple", "1", "READY")]
        client.load_model("other")
        assert [first_output(client, "other", model_version=v) for v in ("1", "2", "")] == [
            1,
            -1,
            -1,
        ]

        client.unload_model("other", unload_dependents=True)
        assert not client.is_model_ready("other") and client.is_server_ready()
        until(lambda: index(client)[:2] == [("other", v, "UNAVAILABLE") for v in "12"])
        with refused("NOT_FOUND", "unloaded"):
            first_output(client, "other")
        with refused("UNAVAILABLE", "unloaded"):
            first_output(client, "other", model_version="1")
        client.unload_model("never_there")
        with refused("INTERNAL", "no model repository has"):
            client.load_model("never_there")
        assert len(index(client)) == 3 and client.is_server_ready()


def test_a_failed_load_leaves_the_old_version_serving(start, root):
    with start(*EXPLICIT, "--load-model=*") as server:
        client = server.client()
        for config, cause in [
            ("{", "JSON"),
            ('{"max_batch": 1}', "max_batch"),
            ('{"input": [{"name": "INPUT7"}]}', "INPUT7"),
            ("[" * 100_000, "JSON"),
        ]:
            with refused("INVALID_ARGUMENT", cause):
                client.load_model("simple", config=config)
        write_model(root, "simple", graphs=[add_sub(), SWAPPED])
        (root / "simple/2/model.onnx").write_bytes(b"damaged")
        with refused("INVALID_ARGUMENT", "2/model.onnx"):
            client.load_model("simple")
        assert first_output(client) == 1 and client.is_server_ready()

        policy = {"version_policy": {"specific": {"versions": [1]}}, "max_batch_size": 2}
        client.load_model("other", config=json.dumps(policy))
        assert client.get_model_metadata("other").versions == ["1"]
        as_served = client.get_model_config("other", as_json=True)["config"]
        client.load_model("other", config=json.dumps(as_served))
        assert client.get_model_config("other", as_json=True)["config"] == as_served


def test_uploaded_files_replace_the_folder(start, root, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    files = {"file:7/model.onnx": onnx_bytes(SWAPPED)}
    with start(*EXPLICIT, "--allow-file-upload=true", "--load-model", "simple") as server:
        client = server.client()
        with refused("INVALID_ARGUMENT", "needs the parameter config"):
            client.load_model("simple", files=files)
        for name in ("../out", "1/../../out", str(tmp_path / "out"), "", "1/", "a\nb"):
            with refused("INVALID_ARGUMENT", "within the model's folder"):
                client.load_model("new", config="{}", files={f"file:{name}": b"x"})
        for name in ("simple", "new"):
            client.load_model(name, config='{"backend": "onnxruntime"}', files=files)
            assert first_output(client, name, model_version="7") == -1
        client.load_model("simple")
        assert first_output(client) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["models", "temporary"]
    assert not list((tmp_path / "temporary").iterdir())
    assert not (root / "simple/7").exists()


def test_a_client_cannot_name_files_outside_the_model(start, root):
    with start(*EXPLICIT) as server:
        client = server.client()
        for name in ("", " ", "..", "../models/simple", "a/b", ".hidden"):
            with refused("INVALID_ARGUMENT", "no folder's name"):
                client.load_model(name)
        outside = str(root / "other/1/model.onnx")
        for config in [
            {"default_model_filename": outside},
            {"output": [{"name": "OUTPUT0", "label_filename": "../other/config.pbtxt"}]},
            {"backend": "kaldi", "parameters": {"FST_rxfilename": {"string_value": outside}}},
        ]:
            with refused("INVALID_ARGUMENT", "within the model's folder"):
                client.load_model("simple", config=json.dumps(config))
        assert client.is_server_ready()


def test_fields_that_the_stock_client_does_not_set(start):
    with (
        start(*EXPLICIT, "--load-model", "simple") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        ready = stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(ready=True))
        assert [model.name for model in ready.models] == ["simple"]
        for fields, cause in [
            ({"repository_name": "models"}, "UNIMPLEMENTED"),
            ({"parameters": {"colour": {"string_param": "red"}}}, "colour"),
            ({"parameters": {f"file:{i}": {"bytes_param": b""} for i in range(3000)}}, "fields"),
        ]:
            with pytest.raises(grpc.RpcError, match=cause):
                stub.RepositoryModelLoad(
                    service_pb2.RepositoryModelLoadRequest(model_name="other", **fields)
                )


def test_polling_follows_the_folder(start, root, tmp_path):
    with start("--model-control-mode", "poll", "--repository-poll-secs", 0.02) as server:
        client = server.client()
        made = write_model(tmp_path, "simple", graphs=[None, SWAPPED])
        (made / "2").rename(root / "simple/2")
        until(lambda: first_output(client) == -1)

        (root / "simple/2/model.onnx").write_bytes(b"half copied")
        server.wait_for_log("error: .*2/model.onnx")
        assert first_output(client) == -1
        (root / "simple/2/model.onnx").write_bytes(onnx_bytes(add_sub()))
        until(lambda: first_output(client) == 1)
        assert server.log.count("model other: version 1 is ready") == 1

        (root / "other").rename(tmp_path / "other")
        until(lambda: not client.is_model_ready("other"))
        shutil.move(tmp_path / "other", root / "other")
        until(lambda: client.is_model_ready("other", "2"))


def test_polling_sees_every_file_and_follows_no_cycle(start, root):
    (root / "simple/0-notes").mkdir()
    for i in range(10_001):
        (root / f"simple/0-notes/{i}").touch()
    deep = root / "other/a/b/c/d/e/f/g"
    deep.mkdir(parents=True)
    for name, target in {"self": ".", "model": root / "other", "repository": root}.items():
        (deep / name).symlink_to(target)
    with start("--model-control-mode", "poll", "--repository-poll-secs", 0.02) as server:
        client = server.client()
        (root / "simple/1/model.onnx").write_bytes(onnx_bytes(SWAPPED))
        until(lambda: first_output(client) == -1)
        (root / "simple/1/model.onnx").write_bytes(onnx_bytes(add_sub()))
        until(lambda: first_output(client) == 1)
        assert server.log.count("model other: version 1 is ready") == 1
        (deep / "weights").touch()
        until(lambda: server.log.count("model other: version 1 is ready") == 2)


@pytest.mark.parametrize("strict", [True, False])
def test_a_model_that_fails_at_the_start(parley, start, root, strict):
    (root / "other/1/model.onnx").write_bytes(b"damaged")
    assert "1/model.onnx" in parley("serve", "--model-repository", root, status=1).stderr
    flags = ["--exit-on-error=false", f"--strict-readiness={strict}", *EXPLICIT, "--load-model=*"]
    with start(*flags) as server:
        client = server.client()
        failed, _ = client.get_model_repository_index().models
        assert failed.state == "UNAVAILABLE" and "1/model.onnx" in failed.reason
        assert first_output(client) == 1 and client.is_server_ready() != strict
        client.unload_model("other")
        assert client.is_server_ready()


def test_a_live_stream_outlasts_a_reload_and_an_unload(serve, speech, sample):
    with serve(*EXPLICIT) as server:
        client, stream = server.client(), server.stream()
        stream.ask(speech[:RATE], 1, start=True)
        client.load_model(MODEL)
        stream.ask(speech[RATE : 2 * RATE], 1)
        stream.ask(speech[:RATE], 2, start=True)
        client.unload_model(MODEL)
        with refused("NOT_FOUND", "unloaded"):
            stream.ask(speech, 3, start=True)
        assert stream.ask(speech[2 * RATE :], 1, end=True).text == sample.text
        assert index(client) == [(MODEL, "1", "UNLOADING")]
        assert stream.ask(speech[RATE:], 2, end=True).text == sample.text
        until(lambda: index(client) == [(MODEL, "1", "UNAVAILABLE")])
