"""What all protocols but gRPC share: HTTP, WebSocket, TLS, origins and limits."""

import http.client
import io
import json
import random
import signal
import ssl
import struct

import pytest
import tritonclient.grpc as triton
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from wyoming.event import read_event

from tests.e2e.server.harness import FREE_PORTS, MODEL, PATIENCE, pieces, silence
from tests.e2e.server.wire import (
    dial,
    exchange,
    fetch,
    open_sequences,
    read_to_end,
    vosk_socket,
    wait_until,
)
from tests.support.certificates import NAME

LIVE = "/v2/health/live"
INDEX = "/v2/repository/index"
FRIEND = "https://app.example"
BROWSER = {"User_Agent": "Mozilla/5.0", "Accept_Language": "en"}
HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive, Upgrade\r\n"
    b"Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def post(*headers, body=b""):
    return "\r\n".join([f"POST {INDEX} HTTP/1.1", "Host: x", *headers, "", ""]).encode() + body


def frame(kind, payload):
    """With a mask of zeros."""
    return struct.pack("!BBI", 0x80 | kind, 0x80 | len(payload), 0) + payload


def closing(socket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            socket.recv(PATIENCE)
    return closed.value.rcvd


@pytest.fixture(scope="module")
def strict(serve):
    flags = ["--vosk-port", 0, "--http-max-input-size", 1000, "--max-message-bytes", 100_000]
    flags += ["--max-streams", 2, "--max-queued-requests", 4, "--allow-origin", f"{FRIEND}:443/"]
    with serve(*flags) as running:
        yield running


@pytest.fixture(scope="module")
def impatient(serve):
    flags = ["--http-timeout-secs", 0.5, "--socket-idle-secs", 0.5, "--max-queued-bytes", 100_000]
    with serve("--vosk-port", 0, "--wyoming-port", 0, *flags) as running:
        yield running


def test_requests_may_be_pipelined_chunked_and_cut_anywhere(server):
    chunked = post("Transfer-Encoding: chunked", body=b"1;x=y\r\n{\r\n1\r\n}\r\n0\r\nA: b\r\n\r\n")
    ignored = f"GET {LIVE} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    sent = chunked + ignored + post("Content-Length: 2", body=b"{}\r\n") + post("Connection: close")
    for size in [1, 7, len(sent)]:
        with dial(server.http_address) as connection:
            for piece in pieces(sent, size):
                connection.sendall(piece)
            replies = read_to_end(connection)
        assert replies.count(b"HTTP/1.1 200 OK") == 4 and replies.count(MODEL.encode()) == 3


def test_head_continue_and_http_1_0(server):
    head = exchange(server.http_address, b"HEAD /v2 HTTP/1.0\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and head.endswith(b"\r\n\r\n")
    with dial(server.http_address) as connection:
        connection.sendall(post("Expect: 100-continue", "Content-Length: 2", "Connection: close"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert MODEL.encode() in read_to_end(connection)


def test_unknown_paths_and_methods(server):
    missing = fetch(server.http_address, "/<b>%zz")
    assert missing.status == 404 and "/<b>" in json.loads(missing.body)["error"]
    assert missing.headers["Content-Type"] == "application/json"
    assert missing.headers["X-Content-Type-Options"] == "nosniff"
    wrong = fetch(server.http_address, INDEX, "DELETE")
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")
    assert fetch(server.address_of("Vosk"), "/").status == 426
    assert fetch(server.metrics_address, INDEX, "POST").status == 404


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400, "not HTTP"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not HTTP"),
        (b"GET v2 HTTP/1.1\r\n\r\n", 400, "must start with /"),
        (post("Content-Length: -1"), 400, "Content-Length"),
        (post("Content-Length: 2", "Transfer-Encoding: chunked"), 400, "Transfer-Encoding"),
        (post("Transfer-Encoding: gzip"), 400, "chunked"),
        (post("Transfer-Encoding: chunked", body=b"xyz\r\n"), 400, "chunk"),
        (post("Transfer-Encoding: chunked", body=b"1;" + b"x" * 100_000), 400, "chunk"),
        (post("Cookie: " + "x" * 40_000), 431, "32768"),
        (post(*["A: b"] * 20_000), 431, "32768"),
        (post("Content-Length: 1001"), 413, "--http-max-input-size"),
        (post("Content-Length: 9000000", body=bytes(9_000_000)), 413, "--http-max-input-size"),
        (post("Transfer-Encoding: chunked", body=b"1\r\n \r\n" * 1001), 413, "1000 bytes"),
    ],
    ids=range(13),
)
def test_a_malformed_request_gets_its_cause(strict, sent, status, cause):
    head, body = exchange(strict.http_address, sent).split(b"\r\n\r\n")
    assert head.startswith(f"HTTP/1.1 {status} ".encode()) and cause in json.loads(body)["error"]


def test_damaged_requests_and_frames_harm_nobody(server):
    draw = random.Random(11)
    samples = {
        server.http_address: post("Transfer-Encoding: chunked", body=b"2\r\n{}\r\n0\r\n\r\n") * 2,
        server.address_of("Vosk"): HANDSHAKE + frame(2, bytes(99)) * 3 + frame(1, b'{"eof":1}'),
        server.address_of("Wyoming"): b'{"type":"audio-stop","data_length":2}\n{}' * 2,
    }
    for address, sample in list(samples.items()) * 150:
        damaged = bytearray(sample)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(damaged))
            damaged[at : at + draw.randint(0, 2)] = draw.randbytes(draw.randint(0, 2))
        with dial(address) as connection:
            connection.sendall(damaged)
    assert fetch(server.http_address, LIVE).status == 200
    wait_until(lambda: open_sequences(server) == 0)


@pytest.mark.parametrize(
    ("sent", "code"),
    [(b"\x82\x01x", 1002), (frame(3, b""), 1002), (frame(1, b"\xff"), 1007)],
    ids=["unmasked", "opcode", "not UTF-8"],
)
def test_a_malformed_frame_gets_a_close_code(server, sent, code):
    head, frames = exchange(server.address_of("Vosk"), HANDSHAKE + sent).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 101") and frames == struct.pack("!BBH", 0x88, 2, code)


def test_limits_on_messages_and_streams(strict):
    with vosk_socket(strict) as first, vosk_socket(strict) as second, vosk_socket(strict) as third:
        for socket in (first, second):
            socket.send(bytes(100_000))
            socket.recv(PATIENCE)
        third.send(b"")
        full = closing(third)
        assert full.code == 1013 and "--max-streams" in full.reason
        first.send(bytes(100_001))
        large = closing(first)
        assert large.code == 1009 and "--max-message-bytes" in large.reason
        assert second.ping().wait(PATIENCE)


def test_a_fast_sender_is_held_back_and_loses_nothing(strict, speech, sample):
    messages = [*pieces(speech.tobytes(), 100), '{"eof":1}']
    wait_until(lambda: open_sequences(strict) == 0)
    with vosk_socket(strict, "/?sample_rate=16000", max_queue=None) as socket:
        for message in messages:
            socket.send(message)
        replies = list(socket)
    assert len(replies) == len(messages) and json.loads(replies[-1])["text"] == sample.text


def test_an_upload_that_stalls_is_ended(impatient):
    head = (
        "POST /v1/audio/transcriptions HTTP/1.1\r\nContent-Length: 9000000\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    assert exchange(impatient.http_address, head.encode() + bytes(10**6))[:12] == b"HTTP/1.1 408"


def test_slow_and_idle_clients_are_ended(impatient):
    late = [b"GET /v2 HT", post("Content-Length: 2", body=b"{")]
    connections = [dial(impatient.http_address) for _ in range(3)]
    for connection, sent in zip(connections, late, strict=False):
        connection.sendall(sent)
    with dial(impatient.address_of("Wyoming")) as wyoming, vosk_socket(impatient) as socket:
        socket.send(b"")
        idle = closing(socket)
        assert idle.code == 1001 and "--socket-idle-secs" in idle.reason
        assert "idle" in read_event(io.BytesIO(read_to_end(wyoming))).data["text"]
    for connection, start in zip(connections, [b"HTTP/1.1 408", b"HTTP/1.1 408", b""], strict=True):
        with connection:
            assert read_to_end(connection)[:12] == start
    wait_until(lambda: open_sequences(impatient) == 0)


@pytest.mark.parametrize("protocol", ["HTTP", "Wyoming"])
def test_a_client_that_never_reads_is_cut_off(impatient, protocol):
    ping = json.dumps({"type": "ping", "data": {"text": "x" * 50_000}}).encode() + b"\n"
    sent = b"GET /metrics HTTP/1.1\r\n\r\n" * 1000 if protocol == "HTTP" else ping
    with dial(impatient.address_of(protocol)) as connection, pytest.raises(ConnectionError):
        while True:
            connection.sendall(sent)
    assert fetch(impatient.http_address, LIVE).status == 200


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"Host": "speech.internal"}, True),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", **BROWSER}, True),
        ({"Host": "[::1]", "Origin": "http://[::1]"}, True),
        ({"Host": "app.example", **BROWSER}, True),
        ({"Host": "speech.internal", "User_Agent": "Mozilla/5.0 PowerShell/7.5.0"}, True),
        ({"Origin": FRIEND}, True),
        ({"Origin": f"{FRIEND}.other.example"}, False),
        ({"Origin": "http://app.example"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, False),
        ({"Host": "rebound.example", **BROWSER}, False),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Mode": "no-cors"}, False),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Mode": "navigate"}, True),
    ],
)
def test_origins(strict, headers, allowed):
    response = fetch(strict.http_address, INDEX, "POST", **headers)
    assert response.status == (200 if allowed else 403)
    assert allowed or b"--allow-origin" in response.body
    shared = FRIEND if headers.get("Origin") == FRIEND else None
    assert response.headers["Access-Control-Allow-Origin"] == shared


def test_preflights_and_sockets_of_other_origins(strict):
    question = {"Access_Control_Request_Method": "POST", "Access_Control_Request_Headers": "a, b"}
    answer = fetch(strict.http_address, INDEX, "OPTIONS", Origin=FRIEND, **question)
    assert (answer.status, answer.headers["Access-Control-Allow-Headers"]) == (204, "a, b")
    assert fetch(strict.http_address, INDEX, "OPTIONS", Origin="null", **question).status == 403
    vosk_socket(strict, origin=FRIEND).close()
    with pytest.raises(InvalidStatus, match="403"):
        vosk_socket(strict, origin="https://other.example")


def test_too_many_connections_are_refused_but_probes_are_answered(serve):
    with serve("--max-connections", 1, "--vosk-port", 0) as server:
        with vosk_socket(server):
            refused = fetch(server.http_address, INDEX, "POST")
            assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
            assert b"--max-connections" in refused.body
            assert fetch(server.http_address, LIVE).status == 200
        wait_until(lambda: fetch(server.http_address, INDEX, "POST").status == 200)


def secure_status(address, keys, identified):
    context = ssl.create_default_context(cafile=keys / "server.pem")
    if identified:
        context.load_cert_chain(keys / "client.pem", keys / "client.key")
    with context.wrap_socket(dial(address), server_hostname=NAME) as connection:
        connection.sendall(post("Connection: close"))
        return int(read_to_end(connection).split()[1])


def test_tls_covers_http_vosk_and_grpc(serve, keys, speech, sample):
    flags = ["--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key"]
    with serve(*flags, "--vosk-port", 0) as server:
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            fetch(server.http_address, LIVE)
        assert secure_status(server.http_address, keys, False) == 200
        context = ssl.create_default_context(cafile=keys / "server.pem")
        url = f"wss://{server.address_of('Vosk')}/?sample_rate=16000"
        with connect(url, ssl=context, server_hostname=NAME, proxy=None) as socket:
            socket.send(speech.tobytes())
            socket.send('{"eof":1}')
            assert json.loads(list(socket)[-1])["text"] == sample.text
        names = [("grpc.ssl_target_name_override", NAME)]
        with triton.InferenceServerClient(
            server.address, ssl=True, root_certificates=keys / "server.pem", channel_args=names
        ) as client:
            assert client.is_server_live()


@pytest.mark.parametrize(
    "names",
    [
        ["--tls-cert", "--tls-key", "--tls-client-ca"],
        ["--grpc-use-ssl-mutual --grpc-server-cert", "--grpc-server-key", "--grpc-root-cert"],
    ],
)
def test_mutual_tls_leaves_no_open_http_port(serve, keys, names):
    files = [keys / "server.pem", keys / "server.key", keys / "client.pem"]
    flags = [
        part for name, file in zip(names, files, strict=True) for part in [*name.split(), file]
    ]
    with serve(*flags) as server:
        assert secure_status(server.http_address, keys, True) == 200
        with pytest.raises((ssl.SSLError, ConnectionError, IndexError)):
            secure_status(server.http_address, keys, False)


def test_wrong_flags(parley, model_dir, server, keys):
    def refusal(*flags, status):
        return parley("serve", "--model", model_dir, *FREE_PORTS, *flags, status=status).stderr

    assert "--vosk-port" in refusal("--vosk-port", server.http_address.split(":")[1], status=1)
    assert "--tls-key" in refusal("--tls-cert", keys / "server.pem", status=2)
    assert "one origin" in refusal("--allow-origin", "example.com", status=2)


def test_a_call_goes_on_after_sigterm_and_idle_connections_do_not_delay_the_exit(
    serve, speech, sample
):
    with (
        serve("--vosk-port", 0, "--exit-timeout-secs", 10 * PATIENCE) as server,
        vosk_socket(server, "/?sample_rate=16000") as call,
        vosk_socket(server) as idle,
    ):
        call.send(silence(0.1).tobytes())
        call.recv(PATIENCE)
        with dial(server.http_address):
            server.process.send_signal(signal.SIGTERM)
            server.wait_for_log("stopping")
            assert fetch(server.http_address, "/v2/health/ready").status != 200
            call.send(speech.tobytes())
            call.send('{"eof":1}')
            assert json.loads(list(call)[-1])["text"] == sample.text
            assert closing(idle).code == 1001
            assert server.process.wait(PATIENCE) == 0
