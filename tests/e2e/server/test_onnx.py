"""Ordinary models: the onnxruntime back end, batching, sequences and classification."""

import grpc
import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from onnx.reference import ReferenceEvaluator
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import triton_to_np_dtype

from tests.e2e.server.harness import Server
from tests.e2e.server.tensors import SIXTEEN, Results, add_sub_inputs, refused, tensors
from tests.fixtures.models import HEADER, IDENTITY, PLUS_START, add_sub, onnx_bytes, write_model

TYPES = {"BOOL": "bool", "FP16": "float16", "FP32": "float", "FP64": "double", "BYTES": "string"}
TYPES |= {f"{u}INT{n}": f"{u}int{n}".lower() for u in ("", "U") for n in (8, 16, 32, 64)}

EMBED = """embed (int64[N, T] ids) => (float[N, 2] mean, int64[N] length)
    <float[4, 2] table = {0.0, 1.0, 2.0, 3.0, 5.0, 7.0, 11.0, 13.0}, int64[1] axes = {1}> {
    rows = Gather(table, ids)
    mean = ReduceMean <keepdims = 0> (rows, axes)
    ones = Equal(ids, ids)
    counts = Cast <to = 7> (ones)
    length = ReduceSum <keepdims = 0> (counts, axes)
}"""


def identity(element, shape="N, T"):
    return f"copy ({element}[{shape}] IN) => ({element}[{shape}] OUT) {{ OUT = Identity(IN) }}"


def waits_for(size):
    """A config whose batches run only once they have this size."""
    return f"max_batch_size: {size} dynamic_batching {{ max_queue_delay_microseconds: 60000000 }}"


@pytest.fixture(scope="module")
def client(fixture_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("onnx")
    for name, element in TYPES.items():
        write_model(root, name, graphs=[identity(element)])
    write_model(root, "embed", graphs=[EMBED])
    write_model(root, "embed_four", waits_for(4), [EMBED])
    write_model(root, "strings_four", waits_for(4), [identity("string")])
    write_model(root, "fixed", graphs=[identity("float", "2, 3")])
    config = 'max_batch_size: 2 input { name: "IN" dims: 6 reshape { shape: [2, 3] } }'
    write_model(root, "reshaped", config, [identity("float", "N, 2, 3")])
    config = 'platform: "onnxruntime_onnx" output { name: "OUT" label_filename: "labels.txt" }'
    folder = write_model(root, "labelled", config, [identity("float")])
    (folder / "labels.txt").write_text("cat\r\n\r\ndog: large\r\n", encoding="utf-8-sig")
    queue = "default_queue_policy { allow_timeout_override: true max_queue_size: 2 }"
    write_model(root, "queued", waits_for(8).replace("}", queue + "}"), [add_sub()])
    delay = 'parameters { key: "execute_delay_ms" value { string_value: "200" } }'
    write_model(root, "slow", IDENTITY + delay)
    with Server(fixture_program, "--model-repository", root, "--exit-timeout-secs", 0) as server:
        client = server.client()
        client.address = server.address
        yield client


@pytest.mark.parametrize("name", TYPES)
def test_every_datatype_passes_through(client, name):
    values = np.array([[0, 1, 100], [1, 0, 7]]).astype(triton_to_np_dtype(name))
    if name == "BYTES":
        values = np.array([[b"", b"a\0b", "é".encode()], [b"\xff", b"x" * 100_000, b""]], object)
    got = client.infer(name, tensors(IN=values)).as_numpy("OUT")
    assert got.dtype == values.dtype and got.tolist() == values.tolist()


def test_empty_and_large_tensors_pass_through(client):
    random = np.random.default_rng(1)
    for values in (np.zeros((2, 0), np.float32), random.random((4, 1 << 20), np.float32)):
        assert np.array_equal(client.infer("FP32", tensors(IN=values)).as_numpy("OUT"), values)


def test_the_config_is_completed_from_the_model(client):
    config = client.get_model_config("embed").config
    assert (config.backend, config.max_batch_size) == ("onnxruntime", 32)
    assert config.HasField("dynamic_batching") and not config.model_transaction_policy.decoupled
    assert [(t.name, t.dims) for t in config.output] == [("mean", [2]), ("length", [1])]
    metadata = client.get_model_metadata("embed")
    assert metadata.platform == "onnxruntime_onnx"
    assert [(t.name, t.datatype, t.shape) for t in metadata.inputs] == [("ids", "INT64", [-1, -1])]
    result = client.infer("embed", tensors(ids=[[1, 2, 3], [0, 0, 0]]))
    assert result.as_numpy("length").tolist() == [[3], [3]]

    assert client.get_model_config("fixed").config.max_batch_size == 0
    assert client.get_model_metadata("fixed").inputs[0].shape == [2, 3]
    flat = np.arange(6, dtype=np.float32)[None]
    assert client.infer("reshaped", tensors(IN=flat)).as_numpy("OUT").shape == (1, 2, 3)


def run_together(client, model, name, arrays):
    waiting = [Results() for _ in arrays]
    for array, results in zip(arrays, waiting, strict=True):
        client.async_infer(model, tensors(**{name: array}), results)
    return [results.take(1)[0] for results in waiting]


def test_a_batch_gives_what_onnxs_own_evaluator_gives(client):
    reference = ReferenceEvaluator(onnx.load_from_string(onnx_bytes(EMBED)))
    arrays = [np.array(ids) for ids in ([[1, 2]], [[3, 3], [0, 1]], [[2, 0]])]
    for ids, result in zip(arrays, run_together(client, "embed_four", "ids", arrays), strict=True):
        assert np.allclose(result.as_numpy("mean"), reference.run(["mean"], {"ids": ids})[0])
    stats = client.get_inference_statistics("embed_four").model_stats[0]
    assert (stats.inference_count, stats.execution_count) == (4, 1)
    assert [row.batch_size for row in stats.batch_stats] == [4]

    arrays = [np.array(rows, object) for rows in ([[b"a"], [b""], [b"ccc"]], [[b"dd"]])]
    results = run_together(client, "strings_four", "IN", arrays)
    assert [r.as_numpy("OUT").tolist() for r in results] == [a.tolist() for a in arrays]


def test_bad_values_fail_only_their_own_request(client):
    arrays = [[[1]], [[99]], [[2], [3]]]
    good, bad, other = run_together(client, "embed_four", "ids", arrays)
    assert "INVALID_ARGUMENT" in str(bad) and "99" in str(bad)
    assert good.as_numpy("mean").tolist() == [[2, 3]]
    assert other.as_numpy("mean").tolist() == [[5, 7], [11, 13]]


def test_a_queue_times_out_and_fills(client):
    with refused("UNAVAILABLE", "timeout of 1000 us"):
        client.infer("queued", add_sub_inputs(), timeout=1000)
    results = Results()
    calls = [client.async_infer("queued", add_sub_inputs(), results) for _ in range(3)]
    assert "max_queue_size is 2" in str(results.take(1)[0])
    for call in calls:
        call.cancel()


def test_a_stream_keeps_the_order_of_requests_over_models(client):
    results = Results()
    client.start_stream(results)
    large = np.ones((1, 100_000), np.float32)
    client.async_stream_infer("slow", tensors(INPUT0=SIXTEEN), request_id="slow")
    client.async_stream_infer("absent", [], request_id="absent")
    client.async_stream_infer("FP32", tensors(IN=large), request_id="quick")
    slow, absent, quick = results.take(3)
    client.stop_stream()
    assert "NOT_FOUND" in str(absent)
    assert [result.get_response().id for result in (slow, quick)] == ["slow", "quick"]
    assert np.array_equal(quick.as_numpy("OUT"), large)


def classify(client, model, values, count):
    asked = [triton.InferRequestedOutput("OUT", class_count=count)]
    return client.infer(model, tensors(IN=values), outputs=asked).as_numpy("OUT").tolist()


def test_classification(client):
    scores = np.array([[0.5, np.nan, 2, 0.5], [1, 3, 2, 4]], np.float32)
    assert classify(client, "labelled", scores, 3) == [
        [b"2.000000:2:dog: large", b"0.500000:0:cat", b"0.500000:3"],
        [b"4.000000:3", b"3.000000:1", b"2.000000:2:dog: large"],
    ]
    assert classify(client, "INT8", np.array([[-3, 5]], np.int8), 9) == [[b"5:1", b"-3:0"]]
    assert classify(client, "fixed", np.eye(2, 3, 1, np.float32), 1) == [b"1.000000:1"]
    with refused("INVALID_ARGUMENT", "FP16"):
        classify(client, "FP16", np.zeros((1, 2), np.float16), 1)
    with refused("INVALID_ARGUMENT", "at most 1000000"):
        classify(client, "INT8", np.zeros((1, 1_000_001), np.int8), 1)


def test_typed_contents_are_narrowed_with_a_check(client):
    def send(values):
        request = service_pb2.ModelInferRequest(model_name="INT8")
        request.inputs.add(
            name="IN", datatype="INT8", shape=[1, 2], contents={"int_contents": values}
        )
        with grpc.insecure_channel(client.address) as channel:
            return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    assert send([-128, 127]).raw_output_contents == [b"\x80\x7f"]
    with pytest.raises(grpc.RpcError, match="value 128"):
        send([0, 128])


def test_batch_sizes_are_checked(examples):
    client = examples.client()
    with refused("INVALID_ARGUMENT", "takes 1 to 8"):
        client.infer("simple", add_sub_inputs(SIXTEEN.repeat(9, 0)))
    with refused("INVALID_ARGUMENT", "must have the same"):
        client.infer("simple", tensors(INPUT0=SIXTEEN, INPUT1=SIXTEEN.repeat(2, 0)))


def test_sequences_get_their_controls_and_keep_their_state(examples):
    client = examples.client()

    def step(model, sequence, value, start=False, end=False):
        inputs = tensors(INPUT=np.array([[value]], np.int32))
        flags = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
        result = client.infer(f"simple_{model}", inputs, **flags)
        assert [output.name for output in result.get_response().outputs] == ["OUTPUT"]
        return result.as_numpy("OUTPUT").item()

    assert step("dyna_sequence", 50, 3, start=True) == 4
    assert step("dyna_sequence", 50, 3, end=True) == 53
    with refused("INVALID_ARGUMENT", "must be an integer"):
        step("dyna_sequence", "50", 3, start=True)

    summing = "string_dyna_sequence"
    assert step(summing, "100", 1, start=True) == 1
    assert step(summing, "200", 10, start=True) == 10
    assert step(summing, "100", 2) == 3
    assert step(summing, "200", 20, end=True) == 230
    assert step(summing, "100", 5, start=True, end=True) == 105


def test_a_decoupled_models_responses_are_counted(examples):
    client, results = examples.client(), Results()

    def counts():
        rows = client.get_inference_statistics("repeat_int32").model_stats[0].response_stats
        return np.array([rows["1"].success.count, rows["2"].empty_response.count])

    before = counts()
    client.start_stream(results)
    zeros = np.zeros(2, np.uint32)
    inputs = tensors(IN=np.array([4, 2], np.int32), DELAY=zeros, WAIT=zeros[:1])
    client.async_stream_infer("repeat_int32", inputs, enable_empty_final_response=True)
    assert [r.as_numpy("OUT") for r in results.take(3)] == [4, 2, None]
    assert (counts() - before).tolist() == [1, 1]


def test_a_file_or_folder_is_served_by_a_flag(parley, tmp_path):
    folder = write_model(tmp_path, "any", graphs=[add_sub()]) / "1"
    (tmp_path / "sums.onnx").write_bytes(onnx_bytes(add_sub()))
    with Server(parley, "--model", tmp_path / "sums.onnx", "--model", f"more={folder}") as server:
        for name in ("sums", "more"):
            result = server.client().infer(name, add_sub_inputs())
            assert np.array_equal(result.as_numpy("OUTPUT0"), SIXTEEN + 1)


def test_rows_that_do_not_correspond_are_not_batched(parley, tmp_path):
    positive = """positive (float[N] IN) => (float[K] OUT) <float zero = {0.0}> {
        keep = Greater(IN, zero)
        OUT = Compress(IN, keep)
    }"""
    write_model(tmp_path, "alone", "dynamic_batching {}", [positive])
    write_model(tmp_path, "told", "max_batch_size: 4", [positive])
    write_model(tmp_path, "preferring", "dynamic_batching { preferred_batch_size: 2 }", [add_sub()])
    with Server(parley, "--model-repository", tmp_path) as server:
        names = ("alone", "told", "preferring")
        assert [server.client().get_model_config(n).config.max_batch_size for n in names] == [
            0,
            4,
            32,
        ]
        assert server.log.count("does not say") == server.log.count("told: the model does not") == 1


def test_a_folder_given_by_a_flag_keeps_its_config_and_versions(parley, tmp_path):
    folder = write_model(tmp_path, "sums", "max_batch_size: 4", [add_sub(), add_sub()])
    with Server(parley, "--model", folder) as server:
        assert server.client().get_model_config("sums", "2").config.max_batch_size == 4


def test_weight_files_may_be_overwritten_while_they_are_served(parley, tmp_path):
    model = onnx.parser.parse_model(
        HEADER + "pick (int64[N] IN) => (float[N] OUT) { OUT = Gather(table, IN) }"
    )
    table = np.arange(100_000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "pick.onnx", save_as_external_data=True, location="weights.bin")
    flags = ["--model", tmp_path / "pick.onnx", "--model-control-mode", "explicit"]
    with Server(parley, *flags) as server:
        server.client().load_model("pick", config='{"max_batch_size": 2}')
        (tmp_path / "weights.bin").write_bytes(b"")
        assert server.client().infer("pick", tensors(IN=[[99_999]])).as_numpy("OUT") == 99_999


def test_work_that_cannot_be_interrupted_does_not_hold_up_the_exit(fixture_program, tmp_path):
    delay = 'parameters { key: "execute_delay_ms" value { string_value: "1000000" } }'
    write_model(tmp_path, "stuck", IDENTITY + delay)
    flags = ["--model-repository", tmp_path, "--exit-timeout-secs", 0]
    with Server(fixture_program, *flags) as server, refused("DEADLINE_EXCEEDED"):
        server.client().infer("stuck", tensors(INPUT0=SIXTEEN), client_timeout=1)
    server.wait_for_log("with work still running")


def test_settings_that_do_not_apply_are_reported(parley, tmp_path):
    config = """optimization { graph { level: 1 } cuda { graphs: true } }
        model_warmup { name: "zeros" } response_cache { enable: true } instance_group { count: 2 }
        parameters { key: "intra_op_thread_count" value { string_value: "4" } }"""
    write_model(tmp_path, "sums", config, [add_sub()])
    with Server(parley, "--model-repository", tmp_path, "--log-level", "info") as server:
        assert server.wait_for_log("warning: .* do not apply: (.*)")[1].split(", ") == [
            "model_warmup.name",
            "optimization.cuda.graphs",
            "response_cache.enable",
            'parameter "intra_op_thread_count"',
        ]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('input { name: "INPUT" data_type: TYPE_FP32 }', "is TYPE_FP32, but must be TYPE_INT32"),
        ('max_batch_size: 4 input { name: "INPUT" dims: 2 }', "must be like the model's, [1]"),
        ('output { name: "SUM" }', "must be one of OUTPUT"),
        ('input { name: "INPUT" optional: true }', "no default"),
        ('input { name: "INPUT" dims: 2 reshape { shape: 3 } }', "same size as its dims"),
        ('output { name: "OUTPUT" label_filename: "../labels" }', "within the model's folder"),
        ('output { name: "OUTPUT" label_filename: "absent.txt" }', "absent.txt"),
        ('backend: "onnxruntime" default_model_filename: "other.onnx"', '"other.onnx" in'),
        ("model_transaction_policy { decoupled: true }", "decoupled is true"),
        ("dynamic_batching { priority_levels: 2 }", "default_priority_level is 0"),
        ('platform: "ensemble" ensemble_scheduling {}', 'backend is "ensemble"'),
        (
            "dynamic_batching { preserve_ordering: true\n"
            "default_queue_policy { timeout_action: DELAY } }",
            "preserve_ordering is true",
        ),
    ],
)
def test_a_config_that_does_not_fit_the_model(parley, tmp_path, config, cause):
    write_model(tmp_path, "model", config, [PLUS_START])
    assert cause in parley("serve", "--model-repository", tmp_path, status=1).stderr
