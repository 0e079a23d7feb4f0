"""REST inference on ordinary models."""

import asyncio
import base64
import gzip
import json
import random
import zlib
from pathlib import Path
from uuid import uuid4

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from tritonclient.utils import triton_to_np_dtype

from tests.e2e.server.harness import Server
from tests.e2e.server.rest import JSON_LENGTH, Answer, connect, refused, tensors
from tests.e2e.server.tensors import SIXTEEN
from tests.fixtures.models import write_model

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
ONNX_TYPES = {name: name.lower() for name in [*INTEGERS, "BOOL"]} | {
    "FP16": "float16",
    "BF16": "bfloat16",
    "FP32": "float",
    "FP64": "double",
    "BYTES": "string",
}
MAX_BODY = 4 << 20
ONES = np.ones_like(SIXTEEN)


@pytest.fixture(scope="module")
def echo(parley, tmp_path_factory):
    """For each datatype, a model of that name that gives its input back."""
    folder = tmp_path_factory.mktemp("echo")
    for name, kind in ONNX_TYPES.items():
        rest = f"data_type: TYPE_{name.replace('BYTES', 'STRING')} dims: -1"
        config = f'input {{ name: "X" {rest} }} output {{ name: "Y" {rest} }}'
        graph = f"echo ({kind}[N] X) => ({kind}[N] Y) {{ Y = Identity(X) }}"
        write_model(folder, name, config, [graph])
    with Server(parley, "--model-repository", folder, "--http-max-input-size", MAX_BODY) as running:
        yield running


@pytest.fixture
def client(examples):
    with connect(examples, concurrency=4) as connected:
        yield connected


def echoed(server, datatype, data, size=1):
    """`data` is JSON text."""
    head = f'"name": "X", "shape": [{size}], "datatype": "{datatype}"'
    body = f'{{"inputs": [{{"data": {data}, {head}}}]}}'
    return Answer(server, f"/v2/models/{datatype}/infer", body.encode(errors="surrogateescape"))


def add_sub(**changes):
    row = {"shape": [1, 16], "datatype": "INT32", "data": list(range(16))}
    return {"inputs": [{"name": "INPUT0", **row, **changes}, {"name": "INPUT1", **row}]}


def extremes(datatype):
    dtype = triton_to_np_dtype(datatype)
    if datatype in INTEGERS:
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1], dtype)
    if datatype in ("BOOL", "BYTES"):
        return np.array([True, False] if datatype == "BOOL" else ["", 'é😀"\\\n<b>'], dtype)
    limits = ml_dtypes.finfo(dtype)
    values = [limits.min, limits.max, limits.smallest_subnormal, 0.1, np.inf, -np.inf, np.nan]
    return np.array(values, dtype)


@pytest.mark.parametrize("datatype", ONNX_TYPES)
def test_each_datatype_keeps_its_values_in_json(echo, datatype):
    values = extremes(datatype)
    listed = values.astype(float).tolist() if "F" in datatype else values.tolist()
    (output,) = echoed(echo, datatype, json.dumps(listed), len(listed)).json["outputs"]
    assert (output["datatype"], output["shape"]) == (datatype, [len(listed)])
    returned = np.array(output["data"], values.dtype)
    assert repr(returned.tolist()) == repr(values.tolist())
    with connect(echo) as client:
        result = client.infer(datatype, tensors(X=values))
    if datatype == "BYTES":
        assert [each.decode() for each in result.as_numpy("Y")] == listed
    else:
        assert result.as_numpy("Y").tobytes() == values.tobytes()


@pytest.mark.parametrize("datatype", ["FP16", "BF16", "FP32"])
def test_numbers_are_rounded_as_numpy_does(echo, datatype):
    dtype = triton_to_np_dtype(datatype)
    values = np.random.default_rng(1).normal(size=5000) * 100
    (output,) = echoed(echo, datatype, json.dumps(values.tolist()), len(values)).json["outputs"]
    assert np.array(output["data"], dtype).tobytes() == values.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("datatype", "element", "cause"),
    [
        ("INT8", "128", "-128 to 127"),
        ("UINT8", "-1", "0 to 255"),
        ("UINT64", str(2**64), f"0 to {2**64 - 1}"),
        ("INT32", "1.5", "an integer"),
        ("INT32", '"1"', "an integer"),
        ("FP16", "70000", "range of FP16"),
        ("BF16", "1e39", "range of BF16"),
        ("FP32", "-1e39", "range of FP32"),
        ("FP64", "1e999", "range of FP64"),
        ("FP32", "null", "null"),
        ("BOOL", "1", "true or false"),
        ("BYTES", "1", "a string"),
        ("BYTES", '{"b64": "*"}', "base64"),
    ],
)
def test_an_element_that_its_type_cannot_hold_is_refused(echo, datatype, element, cause):
    error = echoed(echo, datatype, f"[{element}]").error()
    assert 'element 0 of input "X"' in error
    assert cause in error


def test_bytes_that_are_no_text_cannot_come_back_in_json(echo):
    def through(data):
        return echoed(echo, "BYTES", json.dumps([{"b64": base64.b64encode(data).decode()}]))

    assert through(b"a\0b").json["outputs"][0]["data"] == ["a\0b"]
    assert "binary_data" in through(b"\xff").error()


def test_json_is_read_as_python_reads_it(echo):
    """A damaged value is refused exactly if Python refuses it, and otherwise means the same."""
    chance = random.Random(7)
    good = r'{"a": ["\u00e9\ud83d\ude00\n\"é", -1.5e+3, 0, true, null], "b" : {"c": [[]], "": {}}}'
    outcomes = set()
    for _ in range(400):
        text = list(good)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(1, len(text) - 1)
            text[at : at + chance.randint(0, 2)] = chance.choice(["", *'[]{}",:\\u0d8e.- \t\udcff'])
        text = "".join(text)
        answer = echoed(echo, "BYTES", f"[{text}]")
        try:
            text.encode()
            (meant,) = json.loads(f"[{text}]")
            json.dumps(json.loads(text, object_pairs_hook=list), ensure_ascii=False).encode()
        except ValueError:
            assert answer.status == 400, text
        else:
            assert json.loads(answer.json["outputs"][0]["data"][0]) == meant
        outcomes.add(answer.status)
    assert outcomes == {200, 400}


def test_escapes_mean_their_characters(echo):
    texts = ["".join(map(chr, range(start, start + 200))) for start in (0, 0x7A0, 0xFFA0, 0x10FF00)]
    assert echoed(echo, "BYTES", json.dumps(texts), 4).json["outputs"][0]["data"] == texts


def test_the_response_has_tritons_shape(examples):
    body = add_sub(data=[[[1] * 8, [1] * 8]]) | {"id": "<a>", "outputs": [{"name": "OUTPUT0"}]}
    assert Answer(examples, "/v2/models/simple/versions/1/infer", body).json == {
        "id": "<a>",
        "model_name": "simple",
        "model_version": "1",
        "outputs": [
            {"name": "OUTPUT0", "datatype": "INT32", "shape": [1, 16], "data": list(range(1, 17))}
        ],
    }


def test_json_and_binary_tensors_mix(client):
    outputs = [
        triton.InferRequestedOutput("OUTPUT0", binary_data=False, class_count=2),
        triton.InferRequestedOutput("OUTPUT1"),
    ]
    given = tensors(False, INPUT0=SIXTEEN) + tensors(INPUT1=ONES)
    result = client.infer("simple", given, outputs=outputs)
    assert result.get_output("OUTPUT0")["data"] == ["16:15", "15:14"]
    assert result.get_output("OUTPUT1")["parameters"] == {"binary_data_size": 64}
    assert (result.as_numpy("OUTPUT1") == SIXTEEN - 1).all()


def test_asynchronous_clients_get_their_own_answers(examples, client):
    def given(i):
        return tensors(INPUT0=SIXTEEN, INPUT1=ONES * i)

    async def with_aio():
        async with triton_aio.InferenceServerClient(examples.http_address) as aio:
            assert await aio.is_model_ready("simple")
            return await asyncio.gather(*(aio.infer("simple", given(i)) for i in range(8)))

    calls = [client.async_infer("simple", given(i)) for i in range(8)]
    for results in ([call.get_result() for call in calls], asyncio.run(with_aio())):
        assert [result.as_numpy("OUTPUT0")[0, 0] for result in results] == list(range(8))


@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_large_tensors_with_and_without_compression(echo, coding, binary):
    values = np.random.default_rng(2).integers(0, 1000, 300_000, dtype=np.int32)
    with connect(echo) as client:
        result = client.infer(
            "INT32",
            tensors(binary, X=values),
            outputs=[triton.InferRequestedOutput("Y", binary)],
            request_compression_algorithm=coding,
            response_compression_algorithm=coding,
        )
    assert (result.as_numpy("Y") == values).all()


@pytest.mark.parametrize(
    ("accepted", "used"),
    [("br, gzip;q=0.5, deflate", "deflate"), ("GZIP", "gzip"), ("gzip; q=0", None), ("br", None)],
)
def test_a_bare_body_and_the_choice_of_coding(echo, accepted, used):
    values = np.arange(1000, dtype=np.float32).tobytes()
    headers = {JSON_LENGTH: "0", "Accept-Encoding": accepted}
    answer = Answer(echo, "/v2/models/FP32/infer", values, headers)
    assert answer.headers["Content-Encoding"] == used
    unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[used]
    assert unpack(answer.body)[int(answer.headers[JSON_LENGTH]) :] == values


def test_bad_compressed_bodies(echo):
    def post(body, coding="gzip"):
        headers = {JSON_LENGTH: "0", "Content-Encoding": coding}
        return Answer(echo, "/v2/models/UINT8/infer", body, headers)

    assert post(gzip.compress(bytes(MAX_BODY))).json["outputs"][0]["shape"] == [MAX_BODY]
    assert "--http-max-input-size" in post(gzip.compress(bytes(MAX_BODY + 1))).error(413)
    assert post(gzip.compress(b"ab") + gzip.compress(b"cd")).body.endswith(b"abcd")
    assert "cut short" in post(gzip.compress(b"abcd")[:-3]).error()
    assert "Content-Encoding" in post(b"plain").error()
    assert "gzip or deflate" in post(b"abcd", "br").error(501)


@pytest.mark.parametrize(
    ("body", "length", "cause"),
    [
        (b"", None, "not valid JSON"),
        (b'{"inputs": [}', None, "at byte 12"),
        (b"[]", None, "a JSON object"),
        (b'{"a":' + b"[" * 100_000, None, "deeper than 100"),
        ({}, None, 'needs the input "INPUT0"'),
        ({"inputs": {}}, None, "must be a list"),
        ({"inputs": [3]}, None, "must be an object"),
        ({"id": 3}, None, "id is 3"),
        ({"parameters": []}, None, "must be an object"),
        ({"parameters": {"triton_x": 1}}, None, "reserved"),
        ({"parameters": {"sequence_start": 1}}, None, "a bool"),
        ({"parameters": {str(i): i for i in range(1025)}}, None, "more than 1024"),
        (add_sub() | {"outputs": [{"name": "OUTPUT0"}] * 1025}, None, "more than 1024"),
        (add_sub() | {"outputs": [{"name": "NONE"}]}, None, "has no output"),
        (add_sub(name=None), None, "the name of an input"),
        (add_sub(datatype="INT"), None, "a name like"),
        (add_sub(shape=[1, -16]), None, "from 0 up"),
        (add_sub(shape=[1] * 65), None, "over 64"),
        (add_sub(shape=[2**62, 2**62]), None, "its data has 16"),
        (add_sub(shape=[16]), None, "batch dimension"),
        (add_sub(data=None), None, "exactly one of"),
        (add_sub(parameters={"binary_data_size": 0}), None, "exactly one of"),
        (add_sub(data=None, parameters={"binary_data_size": 64}), None, "the 0 bytes"),
        (b"{}tail", "2", "4 bytes that no input"),
        (b"{}", "3", "only 2 bytes"),
        (b"{}", "-1", "number of bytes"),
        (bytes(64), "0", "one input"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_fault(examples, body, length, cause):
    headers = {JSON_LENGTH: length} if length else {}
    assert cause in Answer(examples, "/v2/models/simple/infer", body, headers).error()


def test_unknown_models_and_versions(client):
    given = tensors(INPUT0=SIXTEEN, INPUT1=ONES)
    with refused(404, "this server has"):
        client.infer("no such", given)
    with refused(404, "no version 9"):
        client.infer("simple", given, model_version="9")
    with refused(400, "not a number"):
        client.infer("simple", given, model_version="x")


def test_a_sequence_is_a_series_of_calls(client):
    def step(value, sequence, model="simple_string_dyna_sequence", **flags):
        given = tensors(INPUT=np.array([[value]], np.int32))
        return client.infer(model, given, sequence_id=sequence, **flags).as_numpy("OUTPUT").item()

    sums = [step(1, "700", sequence_start=True), step(2, "700"), step(3, "700", sequence_end=True)]
    assert sums == [1, 3, 706]
    with refused(400, "700"):
        step(4, "700")
    whole = {"sequence_start": True, "sequence_end": True}
    assert step(0, 2**63 + 5, "simple_dyna_sequence", **whole) == 6


def test_tensors_in_shared_memory(client):
    file = Path("/dev/shm", f"parley-test-{uuid4()}")
    file.write_bytes(bytes(8) + SIXTEEN.tobytes() + bytes(64))
    try:
        client.register_system_shared_memory("both", file.name, 128, offset=8)
        region = {"name": "both", "key": file.name, "offset": 8, "byte_size": 128}
        assert client.get_system_shared_memory_status() == [region]
        first = triton.InferInput("INPUT0", [1, 16], "INT32").set_shared_memory("both", 64)
        output = triton.InferRequestedOutput("OUTPUT0")
        output.set_shared_memory("both", 64, offset=64)
        result = client.infer("simple", [first, *tensors(INPUT1=ONES)], outputs=[output])
        assert set(result.get_output("OUTPUT0")) == {"name", "datatype", "shape"}
        assert file.read_bytes()[72:] == (SIXTEEN + 1).tobytes()
        with refused(400):
            client.register_system_shared_memory("both", file.name, 8)
        client.unregister_system_shared_memory("both")
        with refused(404):
            client.get_system_shared_memory_status("both")
    finally:
        client.unregister_system_shared_memory()
        file.unlink()


def test_generate_shapes_its_inputs(examples):
    body = {"id": "x", "INPUT0": [2] * 32, "parameters": {"INPUT1": [[1] * 16] * 2}}
    assert Answer(examples, "/v2/models/simple/generate", body).json == {
        "id": "x",
        "model_name": "simple",
        "model_version": "1",
        "OUTPUT0": [3] * 32,
        "OUTPUT1": [1] * 32,
    }
    body["INPUT0"] = 2
    for route in ("generate", "generate_stream"):
        assert "do not fill" in Answer(examples, f"/v2/models/simple/{route}", body).error()


@pytest.mark.parametrize("values", [[], [4, 5, 6]])
def test_generate_stream_has_an_event_for_each_response(examples, values):
    body = {"IN": values, "DELAY": [0] * len(values), "WAIT": 0}
    events = Answer(examples, "/v2/models/repeat_int32/generate_stream", body).events
    assert [(event["IDX"], event["OUT"]) for event in events] == list(enumerate(values))


def test_a_large_event(echo):
    values = list(range(20_000))
    (event,) = Answer(echo, "/v2/models/INT32/generate_stream", {"X": values}).events
    assert event["Y"] == values
