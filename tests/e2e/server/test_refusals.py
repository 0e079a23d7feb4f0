"""What an operator sees of refused requests, with default settings."""

import base64
import fcntl
import http.client
import json
import re
import secrets
import signal
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from wyoming.asr import Transcribe
from wyoming.audio import AudioStop

from tests.e2e.server.harness import FREE_PORTS, MODEL, PATIENCE, silence
from tests.e2e.server.test_access import bearer
from tests.e2e.server.test_wyoming import talk
from tests.e2e.server.wire import exchange, fetch, vosk_socket

ANN, BOB, BOSS, ODD = "ann-3f9a1c", "bob#77d0e2", "boss-c41b58", "q8/Zr+w/1A=="
LABEL = 'Zoë\'s "app" \\ #2'


@pytest.fixture(scope="module")
def key_flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled-keys")
    (folder / "keys").write_text(f"# revoked-0a1b2c\n{ANN}\t# {LABEL}\n{BOB}\n{ODD} #\n")
    (folder / "managers").write_text(f"{BOSS}\n")
    return ["--api-key-file", folder / "keys", "--management-key-file", folder / "managers"]


@pytest.fixture(scope="module")
def guarded(serve, key_flags):
    with serve(*key_flags, "--vosk-port", 0, "--wyoming-port", 0, "--max-streams", 1) as running:
        yield running


def metrics_page(server):
    return fetch(server.metrics_address, "/metrics", **bearer(BOSS)).body.decode()


def counts(server):
    return {
        (each.labels["protocol"], each.labels["code"], each.labels["key"]): each.value
        for family in text_string_to_metric_families(metrics_page(server))
        for each in family.samples
        if each.name == "parley_refused_requests_total"
    }


def get(path, key="", method="GET", **headers):
    return lambda server: fetch(server.http_address, path, method, **bearer(key), **headers)


def raw(request):
    return lambda server: exchange(server.http_address, request)


def upgrade(server):
    with pytest.raises(InvalidStatus):
        vosk_socket(server, "/?api_key=wrong")


def wrong_message(server):
    with vosk_socket(server, f"/?api_key={ANN}") as socket, pytest.raises(ConnectionClosed):
        socket.send("{}")
        socket.recv(PATIENCE)


def when_full(server):
    stream = server.stream(headers=bearer(ANN))
    stream.ask(silence(0.1), start=True)
    body = json.dumps(
        {"inputs": [{"name": "WAV_DATA", "datatype": "FP32", "shape": [1, 1], "data": [0]}]}
    )
    fetch(server.http_address, f"/v2/models/{MODEL}/infer", "POST", body, **bearer(BOB))
    stream.ask(silence(0.1), end=True)


def call(method, key):
    def refused(server):
        with pytest.raises(InferenceServerException):
            getattr(server.client(), method)(headers=bearer(key))

    return refused


@pytest.mark.parametrize(
    ("send", "kind", "line"),
    [
        (get("/v1/models"), ("http", "401", ""), 'with no key: "GET /v1/models", request "req_'),
        (get("/v2", "revoked-0a1b2c"), ("http", "401", ""), 'with an unknown key: "GET /v2"'),
        (get("/v2/logging", BOB), ("http", "403", "line 3"), 'with key "line 3"'),
        (get("/", Origin="https://example.com"), ("http", "403", ""), '"GET /"'),
        (get("/nothing", ANN), ("http", "404", LABEL), 'with key "Zoë'),
        (get("/v2", BOSS, "PUT"), ("http", "405", "management line 1"), '"PUT /v2"'),
        (get("/v1/realtime", ODD), ("http", "426", "line 4"), '"GET /v1/realtime"'),
        (raw(b"hello\r\n\r\n"), ("http", "400", ""), "with no key"),
        (raw(b"GET / HTTP/1.1\r\nA: " + b"a" * 40_000), ("http", "431", ""), "with no key"),
        (when_full, ("http", "503", "line 3"), f'"POST /v2/models/{MODEL}/infer"'),
        (upgrade, ("http", "401", ""), 'with an unknown key: "GET /"'),
        (wrong_message, ("websocket", "1008", LABEL), '"GET /"'),
        (call("get_server_metadata", "x"), ("grpc", "UNAUTHENTICATED", ""), '"ServerMetadata"'),
        (call("get_log_settings", BOB), ("grpc", "PERMISSION_DENIED", "line 3"), '"LogSettings"'),
        (
            lambda server: talk(server, [Transcribe(language="de"), AudioStop()]),
            ("wyoming", "INVALID_ARGUMENT", ""),
            "request",
        ),
    ],
    ids=lambda value: "-".join(value[:2]) if isinstance(value, tuple) else "",
)
def test_a_refusal_is_counted_once_and_logged(guarded, send, kind, line):
    before = counts(guarded)
    send(guarded)
    assert counts(guarded) == before | {kind: before.get(kind, 0) + 1}
    guarded.wait_for_log(
        rf"warning: refused {kind[0]} {kind[1]} from 127\.0\.0\.1\b.*{re.escape(line)}"
    )


def test_no_key_leaks_and_a_path_stays_text(serve, key_flags):
    stranger = secrets.token_hex(24)
    keys = [ANN, ODD, stranger]
    with serve(*key_flags, "--log-format", "json", "--log-verbose", 1) as server:
        address = server.http_address
        for key in keys:
            for path in [f"/x?api_key={key}", f"/x%3Fapi_key={key}", f"/x&key={key}", f"/v1/{key}"]:
                fetch(address, path, **bearer(key))
            for target in [f"x?api_key={key}", f"http://a:{ANN}@b?api_key={key}"]:
                exchange(address, f"PUT {target} HTTP/1.0\r\n\r\n".encode())
        encoded = base64.urlsafe_b64encode(stranger.encode()).decode().rstrip("=")
        for offer in [f"openai-insecure-api-key.{stranger}", f"parley-key.{encoded}"]:
            with pytest.raises(InvalidStatus):
                connect(f"ws://{address}/v1/realtime", subprotocols=[offer], proxy=None)
        fetch(address, "/a%0Aerror%1B[2J%22%FF{}last")
        server.wait_for_log("refused.*last")
        seen = server.log + metrics_page(server)
    assert not [key for key in [*keys, encoded] for part in (key[:6], key[-4:]) if part in seen]
    messages = [json.loads(line)["message"] for line in server.log.splitlines()]
    refused = [message for message in messages if message.startswith("refused")]
    assert len(refused) == 6 * len(keys) + 3
    assert r'"GET /a\nerror\033[2J\"' in refused[-1]


def flood(address, count):
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    for i in range(count):
        connection.request("GET", f"/{i}/{'long/' * 100}", headers=bearer(f"key-{i}"))
        response = connection.getresponse()
        response.read()
        assert response.status == 404
    connection.close()


def test_a_flood_is_counted_whole_and_logged_in_part(serve, key_flags):
    with serve(*key_flags) as server:
        flood(server.http_address, 1000)
        assert counts(server) == {("http", "401", ""): 0, ("http", "404", ""): 1000}
    server.wait_for_log("logged only 20 of the last minute's 1000 refusals")
    assert len(server.log) < 10_000


def test_a_log_that_nobody_reads_holds_up_no_request(parley, model_dir):
    command = [parley, "serve", "--model", model_dir, *FREE_PORTS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while "serving gRPC" not in log:
                log += (line := process.stderr.readline())
                assert line, log
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            flood(re.search(r"serving HTTP on (\S+)", log)[1], 100)
        finally:
            process.kill()


def test_health_is_readiness_and_a_probe_is_no_refusal(serve, key_flags):
    with serve(*key_flags, "--drain-delay-secs", PATIENCE) as server:
        ready = fetch(server.http_address, "/health")
        assert (ready.status, json.loads(ready.body)) == (200, {"status": "ok"})
        assert fetch(server.http_address, "/health", "HEAD").status == 200
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("no longer ready")
        assert fetch(server.http_address, "/health").status == 503
        assert fetch(server.http_address, "/v2/health/ready").status == 400
        assert not any(counts(server).values())


def test_a_command_sends_the_key_without_its_label(parley, guarded, key_flags, sample):
    done = parley("transcribe", "--server", guarded.address, sample.path, *key_flags[:2])
    assert done.stdout.strip() == sample.text
