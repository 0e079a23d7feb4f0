"""TLS, compression, keepalive and the health service."""

import socket
import threading

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.e2e.server.harness import PATIENCE, Server
from tests.e2e.server.tensors import first_output, refused, tensors
from tests.support.certificates import NAME

HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0"
SETTINGS_ACK = b"\0\0\0\x04\x01\0\0\0\0"
PING = 6


def tls_flags(keys):
    return ["--grpc-server-cert", keys / "server.pem", "--grpc-server-key", keys / "server.key"]


def tls_client(server, keys, side=None):
    return triton.InferenceServerClient(
        server.address,
        ssl=True,
        root_certificates=keys / "server.pem",
        private_key=side and keys / f"{side}.key",
        certificate_chain=side and keys / f"{side}.pem",
        channel_args=[("grpc.ssl_target_name_override", NAME)],
    )


def test_tls(serve_examples, keys):
    with serve_examples("--grpc-use-ssl", *tls_flags(keys)) as server:
        with tls_client(server, keys) as client:
            assert first_output(client) == 1
        with refused("UNAVAILABLE"):
            first_output(server.client())


def test_mutual_tls_takes_only_known_clients(serve_examples, keys):
    flags = ["--grpc-use-ssl-mutual=1", "--grpc-root-cert", keys / "client.pem"]
    with serve_examples(*flags, *tls_flags(keys)) as server:
        for stranger in (None, "server"):
            with tls_client(server, keys, stranger) as client, refused("UNAVAILABLE"):
                first_output(client)
        with tls_client(server, keys, "client") as client:
            assert first_output(client) == 1


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--grpc-server-cert server.pem --grpc-server-key server.key", 2, "--grpc-use-ssl"),
        ("--grpc-use-ssl --grpc-server-cert server.pem", 2, "--grpc-server-key"),
        ("--grpc-use-ssl-mutual --grpc-server-cert a --grpc-server-key b", 2, "--grpc-root-cert"),
        ("--grpc-use-ssl --grpc-server-cert absent.pem --grpc-server-key b", 1, "absent.pem"),
        ("--grpc-use-ssl --grpc-server-cert server.key --grpc-server-key b", 1, "no certificate"),
        ("--grpc-use-ssl --grpc-server-cert server.pem --grpc-server-key client.key", 1, "not the"),
    ],
)
def test_faults_in_the_tls_flags_are_named(parley, example_repository, keys, flags, status, cause):
    model = example_repository / "simple/1"
    done = parley("serve", "--model", model, *flags.split(), status=status, cwd=keys)
    assert cause in done.stderr


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE / 4)


def bytes_on_the_wire(server, call):
    """Runs the call through a relay, and gives the bytes sent and received."""
    totals = [0, 0]

    def copy(source, sink, direction):
        try:
            while data := source.recv(1 << 16):
                totals[direction] += len(data)
                sink.sendall(data)
        except OSError:
            pass  # the other side has closed

    def relay(listener, far):
        with listener.accept()[0] as near:
            threading.Thread(target=copy, args=(far, near, 1), daemon=True).start()
            copy(near, far, 0)

    with socket.create_server(("127.0.0.1", 0)) as listener, connect(server.address) as far:
        threading.Thread(target=relay, args=(listener, far), daemon=True).start()
        with triton.InferenceServerClient(f"127.0.0.1:{listener.getsockname()[1]}") as client:
            call(client)
    return totals


@pytest.mark.parametrize(("algorithm", "level"), [("gzip", "none"), ("deflate", "high")])
def test_compression(serve_examples, algorithm, level):
    values = np.zeros((1, 250_000), np.int32)

    def call(client):
        inputs = tensors(INPUT0=values)
        result = client.infer("custom_identity_int32", inputs, compression_algorithm=algorithm)
        assert np.array_equal(result.as_numpy("OUTPUT0"), values)

    with serve_examples("--grpc-infer-response-compression-level", level) as server:
        sent, received = bytes_on_the_wire(server, call)
    assert sent < 10_000
    assert received < 10_000 if level == "high" else received > values.nbytes


def test_the_size_limit_holds_after_decompression(serve_examples):
    inputs = tensors(INPUT0=np.zeros((1, 250_000), np.int32))
    with serve_examples("--max-request-bytes", 100_000) as server, refused("RESOURCE_EXHAUSTED"):
        server.client().infer("custom_identity_int32", inputs, compression_algorithm="gzip")


def test_keepalive_drops_a_client_that_has_gone_silent(serve_examples):
    flags = ["--grpc-keepalive-time", 100, "--grpc-keepalive-timeout", 100]
    with serve_examples(*flags) as server, connect(server.address) as silent:
        silent.sendall(HTTP2_GREETING + SETTINGS_ACK)
        kinds = []
        with silent.makefile("rb") as frames:
            while head := frames.read(9):
                kinds.append(head[3])
                frames.read(int.from_bytes(head[:3]))
        assert PING in kinds


def test_the_health_service_follows_readiness(parley, tmp_path):
    (tmp_path / "empty").mkdir()
    flags = ["--model-repository", tmp_path, "--model-control-mode=explicit"]
    with Server(parley, *flags) as server, grpc.insecure_channel(server.address) as channel:

        def serving(service=""):
            request = health_pb2.HealthCheckRequest(service=service)
            response = health_pb2_grpc.HealthStub(channel).Check(request)
            return response.status == response.SERVING

        assert serving() and serving("any name")
        with refused("empty"):
            server.client().load_model("empty")
        assert not serving()
