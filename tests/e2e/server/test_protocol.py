"""The wire format, and the calls that ask about the server."""

from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, pieces, silence, tensor
from tests.models import tools

PROTO = Path(__file__).resolve().parents[3] / "proto"


def facts(scope, prefix):
    """All that matters on the wire and in config.pbtxt, in any order of declaration."""
    for enum in scope.enum_type:
        yield from ((prefix, enum.name, value.name, value.number) for value in enum.value)
    for service in getattr(scope, "service", []):
        for rpc in service.method:
            streaming = rpc.client_streaming, rpc.server_streaming
            yield prefix, service.name, rpc.name, rpc.input_type, rpc.output_type, streaming
    for message in getattr(scope, "message_type", None) or getattr(scope, "nested_type", []):
        name = f"{prefix}.{message.name}"
        yield name, message.options.map_entry
        yield from facts(message, name)
        for f in message.field:
            oneof = f.HasField("oneof_index") and message.oneof_decl[f.oneof_index].name
            yield name, f.name, f.number, f.type, f.type_name, f.label, oneof


@pytest.mark.parametrize("stock", [service_pb2, model_config_pb2])
def test_descriptors_equal_the_stock_clients(stock, tmp_path):
    name = stock.DESCRIPTOR.name
    tools.run("protoc", f"-I{PROTO}", f"--descriptor_set_out={tmp_path / 'set'}", name)
    (ours,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    theirs = descriptor_pb2.FileDescriptorProto.FromString(stock.DESCRIPTOR.serialized_pb)
    expected = set(facts(theirs, theirs.package))
    assert len(expected) > 200
    assert set(facts(ours, ours.package)) == expected


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return service_pb2_grpc.GRPCInferenceServiceStub(channel)


def raw_request(samples, **parameters):
    request = service_pb2.ModelInferRequest(model_name=MODEL)
    request.inputs.add(name="WAV_DATA", datatype="FP32", shape=[1, len(samples)])
    request.raw_input_contents.append(samples.astype(np.float32).tobytes())
    for key, value in parameters.items():
        setattr(
            request.parameters[key], f"{type(value).__name__}_param".replace("int", "int64"), value
        )
    return request


def test_health(server, channel):
    client = server.client()
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready(MODEL) and client.is_model_ready(MODEL, "1")
    assert not client.is_model_ready("other") and not client.is_model_ready(MODEL, "2")
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"  # SERVING


def test_metadata_and_config_agree(server):
    client = server.client()
    assert "statistics" in client.get_server_metadata().extensions
    metadata = client.get_model_metadata(MODEL)
    assert metadata.versions == ["1"]
    assert [(t.name, t.datatype, t.shape) for t in metadata.inputs] == [
        ("WAV_DATA", "FP32", [-1, -1]),
        ("WAV_DATA_DIM", "INT32", [-1, 1]),
        ("AUDIO", "BYTES", [-1, 1]),
    ]
    assert [t.name for t in metadata.outputs] == ["TEXT", "CTM", "RAW_LATTICE", "RESULT"]
    config = client.get_model_config(MODEL).config
    assert [(t.name, [-1, *t.dims]) for t in (*config.input, *config.output)] == [
        (t.name, t.shape) for t in (*metadata.inputs, *metadata.outputs)
    ]
    assert config.model_transaction_policy.decoupled
    assert config.sequence_batching.max_sequence_idle_microseconds == 60_000_000


def test_statistics_count_requests_and_batches(server, speech):
    def read():
        return server.client().get_inference_statistics().model_stats[0]

    before = read()
    server.stream().recognize(speech[: 2 * RATE], RATE)
    with pytest.raises(InferenceServerException):
        server.infer([])
    after = read()
    assert after.inference_count == before.inference_count + 2
    assert after.inference_stats.queue.count == before.inference_stats.queue.count + 2
    assert after.inference_stats.fail.count == before.inference_stats.fail.count + 1
    assert after.execution_count > before.execution_count
    assert after.execution_count == sum(row.compute_infer.count for row in after.batch_stats)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"model": "other"}, "NOT_FOUND", MODEL),
        ({"model": "é" * 50_000}, "NOT_FOUND", MODEL),
        ({"model_version": "2"}, "NOT_FOUND", "no version 2"),
        ({"model_version": "latest"}, "INVALID_ARGUMENT", "not a number"),
        ({"outputs": ["WORDS"]}, "INVALID_ARGUMENT", "RAW_LATTICE"),
        ({"sequence_id": "x" * 129, "sequence_start": True}, "UNIMPLEMENTED", "128"),
        ({"sequence_id": 404}, "INVALID_ARGUMENT", "START"),
        ({"audio": [tensor("WAV_DATA", silence(0.1)[None])]}, "INVALID_ARGUMENT", "FP32"),
    ],
)
def test_a_bad_unary_call_gets_its_code(server, options, code, cause):
    with pytest.raises(InferenceServerException, match=f"{code}.*{cause}"):
        server.infer(**{"audio": silence(0.1)} | options)


def test_typed_contents_work(stub, speech, sample):
    request = raw_request(speech)
    request.ClearField("raw_input_contents")
    request.inputs[0].contents.fp32_contents.extend(speech.tolist())
    assert stub.ModelInfer(request).raw_output_contents[0][4:].decode() == sample.text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda r: r.inputs[0].contents.fp32_contents.append(1), "use one form"),
        (lambda r: r.inputs.add(name="WAV_DATA_DIM", datatype="INT32"), "no entry"),
        (lambda r: setattr(r.inputs[0], "datatype", "float"), "unknown datatype"),
        (lambda r: setattr(r.parameters["sequence_id"], "double_param", 1), "int64 or a string"),
        (lambda r: setattr(r.parameters["sequence_end"], "int64_param", 1), "a bool"),
        (lambda r: setattr(r.parameters["triton_x"], "bool_param", True), "reserved"),
        (lambda r: r.inputs[0].shape.extend([1] * 2_000_000), "fields"),
        (lambda r: r.inputs[0].contents.int64_contents.extend([-1] * 4_000_000), "an eighth"),
    ],
)
def test_a_malformed_message_is_refused(stub, damage, cause):
    request = raw_request(silence(0.1))
    damage(request)
    with pytest.raises(grpc.RpcError, match=f"(?s)INVALID_ARGUMENT.*{cause}"):
        stub.ModelInfer(request)


def test_bytes_that_are_no_request_do_not_end_the_stream(channel):
    call = channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
    )
    bad, good = call(iter([b"\xff\xff", raw_request(silence(0.1)).SerializeToString()]))
    assert bad.error_message.startswith("INVALID_ARGUMENT")
    assert not good.error_message and good.infer_response.outputs


def test_a_method_that_is_not_offered_says_so(channel):
    with pytest.raises(grpc.RpcError, match=r"(?s)UNIMPLEMENTED.*ModelTrain"):
        channel.unary_unary("/inference.GRPCInferenceService/ModelTrain")(b"")


def test_half_close_answers_everything_and_ends_with_ok(stub, speech, sample):
    chunks = pieces(speech, RATE)
    call = stub.ModelStreamInfer(
        raw_request(chunk, sequence_id=5, sequence_start=i == 0, sequence_end=i == len(chunks) - 1)
        for i, chunk in enumerate(chunks)
    )
    responses = list(call)
    assert call.code() == grpc.StatusCode.OK
    assert len(responses) == len(chunks)
    assert responses[-1].infer_response.raw_output_contents[0][4:].decode() == sample.text


def test_a_client_that_does_not_read_is_held_back_and_harms_no_one(serve, speech, sample):
    total = 400
    request = raw_request(silence(0))
    request.id = "x" * 100_000  # each response repeats it
    no_growing_window = [("grpc.http2.bdp_probe", 0)]
    with (
        serve("--max-queued-bytes", 1_000_000) as server,
        grpc.insecure_channel(server.address, no_growing_window) as channel,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        call = stub.ModelStreamInfer(iter([request] * total), timeout=PATIENCE)
        first = next(call)
        for _ in range(3):
            assert server.infer(speech).text == sample.text
        assert server.answered() < total / 2
        assert [r.error_message for r in (first, *call)] == [""] * total
