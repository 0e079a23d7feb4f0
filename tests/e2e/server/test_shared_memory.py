"""System shared memory, and the CUDA calls on a server without a device."""

import base64
import os
import uuid
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import serialize_byte_tensor, shared_memory

from tests.e2e.server.harness import tensor
from tests.e2e.server.tensors import SIXTEEN, Results, add_sub_inputs, refused

SIZE = 1024
ROW = SIXTEEN.nbytes


@pytest.fixture
def file():
    """A shared memory object of SIZE bytes."""
    path = Path("/dev/shm", f"parley-test-{uuid.uuid4()}")
    path.write_bytes(bytes(SIZE))
    yield path
    path.unlink()


@pytest.fixture
def client(examples, file):
    """With all of the object registered as "all"."""
    client = examples.client()
    client.register_system_shared_memory("all", f"/{file.name}", SIZE)
    yield client
    client.unregister_system_shared_memory()


def shared_input(offset=0, size=ROW, region="all", datatype="INT32"):
    return triton.InferInput("INPUT0", [1, 16], datatype).set_shared_memory(region, size, offset)


def shared_output(offset=0, size=ROW):
    output = triton.InferRequestedOutput("OUTPUT0")
    output.set_shared_memory("all", size, offset)
    return output


def infer(client, first, outputs=None):
    return client.infer("simple", [first, add_sub_inputs()[1]], outputs=outputs)


def test_it_is_off_by_default(server, file):
    client = server.client()
    assert "system_shared_memory" not in client.get_server_metadata().extensions
    with refused("UNIMPLEMENTED", "--allow-client-shm"):
        client.register_system_shared_memory("all", file.name, SIZE)
    with refused("UNIMPLEMENTED", "--allow-client-shm"):
        client.unregister_system_shared_memory()


def test_shared_and_raw_tensors_mix(client, file):
    region = shared_memory.create_shared_memory_region("stock", f"/{file.name}-stock", SIZE)
    try:
        shared_memory.set_shared_memory_region(region, [SIXTEEN], offset=107)
        client.register_system_shared_memory("part", f"/{file.name}-stock", 100, offset=100)
        asked = [shared_output(offset=8, size=200), triton.InferRequestedOutput("OUTPUT1")]
        result = infer(client, shared_input(offset=7, region="part"), asked)
    finally:
        shared_memory.destroy_shared_memory_region(region)
    assert file.read_bytes() == (bytes(8) + (SIXTEEN + 1).tobytes()).ljust(SIZE, b"\0")
    assert result.get_response().raw_output_contents == [b"", (SIXTEEN - 1).tobytes()]
    assert result.get_output("OUTPUT0").shape == [1, 16]

    part = client.get_system_shared_memory_status("part").regions["part"]
    assert (part.key, part.offset, part.byte_size) == (f"/{file.name}-stock", 100, 100)
    client.unregister_system_shared_memory("part")
    client.unregister_system_shared_memory("part")
    assert list(client.get_system_shared_memory_status().regions) == ["all"]
    with refused("NOT_FOUND"):
        client.get_system_shared_memory_status("part")


def test_bad_registrations_leave_no_descriptor(client, examples, file):
    def descriptors():
        links = Path(f"/proc/{examples.process.pid}/fd").iterdir()
        return sum(os.path.realpath(link).startswith("/dev/shm") for link in links)

    for name, key, size, offset, code in [
        ("all", file.name, 1, 0, "ALREADY_EXISTS"),
        ("", file.name, 1, 0, "INVALID_ARGUMENT"),
        ("new", file.name, SIZE + 1, 0, "INVALID_ARGUMENT"),
        ("new", file.name, SIZE, 1, "INVALID_ARGUMENT"),
        ("new", file.name, 2**64 - 1, 2, "INVALID_ARGUMENT"),
        ("new", "///", 1, 0, "INVALID_ARGUMENT"),
        ("new", f"../shm/{file.name}", 1, 0, "INVALID_ARGUMENT"),
        ("new", f"{file.name}\0x", 1, 0, "INVALID_ARGUMENT"),
        ("new", f"//triton_python_backend_shm_region_{file.name}", 1, 0, "INVALID_ARGUMENT"),
        ("new", f"{file.name}-absent", 1, 0, "INTERNAL"),
    ]:
        with refused(code):
            client.register_system_shared_memory(name, key, size, offset)
    assert descriptors() == 1


def test_the_number_of_regions_is_limited(serve_examples, file):
    with serve_examples("--allow-client-shm=true", "--max-shm-regions", 1) as server:
        server.client().register_system_shared_memory("first", file.name, 1)
        with refused("RESOURCE_EXHAUSTED", "--max-shm-regions"):
            server.client().register_system_shared_memory("second", file.name, 1)


def test_a_request_stays_within_its_region(client, file):
    for offset, size in [(SIZE - 1, ROW), (-1, ROW), (0, -1), (2**63 - 1, 2**63 - 1)]:
        with refused("INVALID_ARGUMENT", "outside the region"):
            infer(client, shared_input(offset, size))
        with refused("INVALID_ARGUMENT", "outside the region"):
            infer(client, shared_input(), [shared_output(offset, size)])
    with refused("INVALID_ARGUMENT", "needs 64 bytes"):
        infer(client, shared_input(size=ROW - 1))
    with refused("NOT_FOUND", "register it"):
        infer(client, shared_input(region="absent"))
    with refused("INTERNAL", "has 64 bytes"):
        infer(client, shared_input(), [shared_output(size=ROW - 1)])
    assert file.read_bytes() == bytes(SIZE)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda r: r.inputs[0].parameters.pop("shared_memory_region"), "needs both"),
        (lambda r: r.inputs[0].parameters.pop("shared_memory_byte_size"), "needs both"),
        (lambda r: r.inputs[0].contents.int_contents.append(1), "beside shared memory"),
        (lambda r: setattr(r.outputs[0].parameters["classification"], "int64_param", 1), "both"),
    ],
)
def test_parameters_that_do_not_go_together(client, examples, damage, cause):
    request = service_pb2.ModelInferRequest(model_name="custom_identity_int32")
    request.inputs.append(shared_input()._get_tensor())
    request.outputs.append(shared_output()._get_tensor())
    damage(request)
    with (
        grpc.insecure_channel(examples.address) as channel,
        pytest.raises(grpc.RpcError, match=f"(?s)INVALID_ARGUMENT.*{cause}"),
    ):
        service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)


def test_an_object_that_shrinks_gives_errors(client, file):
    os.truncate(file, 10)
    with refused("INVALID_ARGUMENT", "shrunk"):
        infer(client, shared_input())
    with refused("INVALID_ARGUMENT", "shrunk"):
        infer(client, add_sub_inputs()[0], [shared_output()])
    assert file.stat().st_size == 10


def test_lengths_of_strings_are_checked(client, file):
    strings = np.array([[b"%d" % i for i in range(16)]], object)
    data = serialize_byte_tensor(strings).item()
    inputs = [shared_input(size=len(data), datatype="BYTES"), tensor("INPUT1", strings)]
    file.write_bytes(data.ljust(SIZE))
    assert client.infer("simple_string", inputs).as_numpy("OUTPUT0")[0, 15] == b"30"
    file.write_bytes((b"\xff\xff\xff\x7f" + data[4:]).ljust(SIZE))
    with refused("INVALID_ARGUMENT", "runs past the end"):
        client.infer("simple_string", inputs)


def test_an_unregistered_region_serves_its_accepted_requests(client, file):
    results = Results()
    client.start_stream(results)
    inputs = [tensor("IN", np.array([1, 2], np.int32)), tensor("WAIT", np.zeros(1, np.uint32))]
    inputs.append(tensor("DELAY", np.array([0, 300], np.uint32)))
    output = triton.InferRequestedOutput("OUT")
    output.set_shared_memory("all", 4)
    client.async_stream_infer("repeat_int32", inputs, outputs=[output])
    results.take(1)
    client.unregister_system_shared_memory("all")
    results.take(1)
    assert file.read_bytes()[0] == 2


def test_cuda_regions_are_refused_with_the_reason(examples):
    client = examples.client()
    assert not client.get_cuda_shared_memory_status().regions
    client.unregister_cuda_shared_memory()
    with refused("UNIMPLEMENTED", "no CUDA device"):
        client.register_cuda_shared_memory("gpu", base64.b64encode(bytes(64)), 0, 16)
    with refused("INVALID_ARGUMENT", "has 3 bytes"):
        client.register_cuda_shared_memory("gpu", base64.b64encode(bytes(3)), 0, 16)
    for call in (client.get_cuda_shared_memory_status, client.unregister_cuda_shared_memory):
        with refused("UNIMPLEMENTED", "no CUDA device"):
            call("gpu")
