"""Trace and log settings."""

import json
import re

import pytest

from tests.e2e.server.tensors import add_sub_inputs, first_output, refused

STAMPS = ["REQUEST_START", "QUEUE_START", "COMPUTE_START", "COMPUTE_INPUT_END"]
STAMPS += ["COMPUTE_OUTPUT_START", "COMPUTE_END", "REQUEST_END"]
OTHER = "onnx_int32_int32_int32"


def traces(file):
    """The objects of each trace, merged."""
    header, *objects = json.loads(file.read_text())
    assert header == {"parley_trace_version": 1}
    merged = {}
    for part in objects:
        trace = merged.setdefault(part["id"], {"tensors": []})
        trace |= part
        trace["tensors"] += [part["tensor"]] if "tensor" in part else []
    return list(merged.values())


def values(response):
    return {key: list(setting.value) for key, setting in response.settings.items()}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "trace.json"


def test_traces_follow_the_rate_and_the_count(serve_examples, file):
    with serve_examples("--trace-config", f"triton,file={file}") as server:
        client = server.client()
        first_output(client)
        assert not file.exists()
        settings = {"trace_level": ["TIMESTAMPS"], "trace_rate": "2", "trace_count": "3"}
        client.update_trace_settings(settings=settings)
        for i in range(10):
            first_output(client, request_id=f'"{i}\n')
        assert values(client.get_trace_settings())["trace_count"] == ["0"]
        assert [trace["request_id"] for trace in traces(file)] == ['"1\n', '"3\n', '"5\n']
        for trace in traces(file):
            assert (trace["model_name"], trace["model_version"]) == ("simple", 1)
            assert [stamp["name"] for stamp in trace["timestamps"]] == STAMPS
            times = [stamp["ns"] for stamp in trace["timestamps"]]
            assert times == sorted(times) and times[0] < times[-1]


def test_a_model_overrides_the_server_until_it_is_cleared(serve_examples, file):
    flags = [f"--trace-config={s}" for s in (f"triton,file={file}", "rate=1", "level=TIMESTAMPS")]
    with serve_examples(*flags) as server:
        client = server.client()
        usual = values(client.get_trace_settings())
        assert usual == {
            "trace_level": ["TIMESTAMPS"],
            "trace_rate": ["1"],
            "trace_count": ["-1"],
            "log_frequency": ["0"],
            "trace_file": [str(file)],
            "trace_mode": ["triton"],
        }
        client.update_trace_settings("simple", {"trace_level": ["OFF"]})
        client.update_trace_settings(settings={"log_frequency": "2"})
        for model in ["simple", OTHER] * 3:
            first_output(client, model)
        portions = [traces(file.with_name(f"{file.name}.{n}")) for n in (0, 1)]
        assert [[t["model_name"] for t in p] for p in portions] == [[OTHER, OTHER], [OTHER]]
        client.update_trace_settings(settings={"log_frequency": None})
        assert values(client.update_trace_settings("simple", {"trace_level": None})) == usual


@pytest.mark.parametrize("allowed", [False, True])
def test_tensors_have_their_data_only_if_the_operator_allows(serve_examples, file, allowed):
    flags = [f"--trace-config=triton,{s}" for s in (f"file={file}", f"tensor-data={allowed}")]
    with serve_examples(*flags) as server:
        client = server.client()
        client.update_trace_settings(settings={"trace_level": ["TENSORS"], "trace_rate": "1"})
        first_output(client)
    (trace,) = traces(file)
    assert [t["name"] for t in trace["tensors"]] == ["INPUT0", "INPUT1", "OUTPUT0", "OUTPUT1"]
    data = ",".join(["1"] * 16) if allowed else ""
    assert trace["tensors"][1] == {
        "name": "INPUT1",
        "data": data,
        "shape": "1,16",
        "dtype": "INT32",
    }


def test_traces_without_a_file_go_to_the_log_up_to_their_limit(serve_examples):
    flags = [f"--trace-config={s}" for s in ("rate=1", "level=TIMESTAMPS", "max-bytes=1200")]
    with serve_examples(*flags) as server:
        for _ in range(5):
            assert first_output(server.client()) == 1
        server.wait_for_log("no more traces")
        logged = re.findall("trace: (.*)", server.log)
        assert [json.loads(line)[0]["id"] for line in logged] == [1, 2]


def test_bad_trace_settings_change_nothing(examples, parley):
    client = examples.client()
    before = values(client.get_trace_settings())
    for settings, code in [
        ({"trace_file": "elsewhere"}, "UNIMPLEMENTED"),
        ({"trace_level": ["OFF", "TENSORS"]}, "INVALID_ARGUMENT"),
        ({"trace_rate": "-1"}, "INVALID_ARGUMENT"),
        ({"trace_speed": "1"}, "INVALID_ARGUMENT"),
    ]:
        with refused(code):
            client.update_trace_settings(settings={"trace_count": "5"} | settings)
    with refused("INVALID_ARGUMENT", "unknown model"):
        client.get_trace_settings("absent")
    assert values(client.get_trace_settings()) == before
    for flag, cause in [
        ("mode=opentelemetry", "opentelemetry"),
        ("rate=often", "often"),
        ("file=/absent/trace.json", "cannot write into /absent"),
    ]:
        assert cause in parley("serve", "--model=x", "--trace-config", flag, status=2).stderr


def test_log_settings_act_on_the_log(serve_examples):
    with serve_examples() as server:
        client = server.client()
        settings = client.get_log_settings().settings
        assert len(settings) == 6 and settings["log_info"].bool_param
        client.infer("simple", add_sub_inputs(), request_id="quiet")
        changes = {"log_verbose_level": 1, "log_format": "ISO8601", "log_info": False}
        assert client.update_log_settings(changes).settings["log_format"].string_param == "ISO8601"
        client.infer("simple", add_sub_inputs(), request_id="loud\nline")
        server.wait_for_log(r'\dZ debug: request "loud line": model simple: OK')

        for wrong, code in [
            ({"log_file": "elsewhere"}, "UNIMPLEMENTED"),
            ({"log_format": "xml"}, "INVALID_ARGUMENT"),
            ({"log_colour": True}, "INVALID_ARGUMENT"),
        ]:
            with refused(code):
                client.update_log_settings({"log_info": True} | wrong)
    assert "quiet" not in server.log and "stopping" not in server.log
