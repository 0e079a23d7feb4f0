"""API keys, in every protocol."""

import base64
import json

import openai
import pytest
import tritonclient.http
from tritonclient.utils import InferenceServerException
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.e2e.server.harness import FREE_PORTS, MODEL, PATIENCE, silence
from tests.e2e.server.language import CHAT
from tests.e2e.server.wire import fetch, vosk_socket

ANN, BOB, BOSS = "sk-ann-3f9a1c", "sk-bob-77d0e2", "sk-boss-c41b58"


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


@pytest.fixture(scope="module")
def key_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api-keys")
    # As Windows' Notepad might save it.
    (folder / "users").write_text(f"# Who may call\r\n {ANN} \r\n\r\n{BOB}", encoding="utf-16")
    (folder / "managers").write_text(f"{BOSS}\n")
    return folder / "users", folder / "managers"


@pytest.fixture(scope="module")
def shared_guarded(serve, chat_dir, key_files):
    flags = ["--api-key-file", key_files[0], "--management-key-file", key_files[1]]
    flags += ["--model", f"{CHAT}={chat_dir}", "--vosk-port", 0, "--exit-timeout-secs", 0]
    flags += ["--allow-client-shm"]
    with serve(*flags, "--log-format", "json", "--log-verbose", 1) as running:
        yield running


@pytest.fixture
def guarded(shared_guarded):
    yield shared_guarded
    shared_guarded.close_clients()


@pytest.mark.parametrize("key", ["", "wrong", ANN[:-1], ANN + "x", "#"])
def test_every_protocol_refuses_a_wrong_key(guarded, key):
    with pytest.raises(InferenceServerException, match=r"UNAUTHENTICATED.*API key"):
        guarded.infer(silence(0.1), headers=bearer(key))
    with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
        guarded.stream(headers=bearer(key)).next()
    with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
        guarded.client().get_model_config(MODEL, headers=bearer(key))
    gets = ["/v1/models", "/v1/realtime", "/parley/stream", "/v2", "/v2/models/stats", "/metrics"]
    posts = ["/v1/audio/transcriptions", "/v1/audio/translations", "/v1/chat/completions"]
    posts += ["/v1/completions", "/v2/repository/index", "/v2/logging"]
    posts += [f"/v2/models/{MODEL}/{verb}" for verb in ("infer", "generate", "generate_stream")]
    for path in gets + posts:
        response = fetch(
            guarded.http_address, path, "GET" if path in gets else "POST", **bearer(key)
        )
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    assert fetch(guarded.metrics_address, "/metrics", **bearer(key)).status == 401
    with pytest.raises(InvalidStatus, match="401"):
        vosk_socket(guarded, additional_headers=bearer(key))


def test_probes_and_the_console_s_files_need_no_key(guarded):
    client = guarded.client()
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(MODEL)
    for path in ["/v2/health/live", "/v2/health/ready", f"/v2/models/{MODEL}/ready", "/"]:
        assert fetch(guarded.http_address, path).status == 200


def test_stock_clients_carry_a_key(guarded, speech, sample):
    assert guarded.infer(speech, headers=bearer(ANN)).text == sample.text
    with tritonclient.http.InferenceServerClient(guarded.http_address) as rest:
        assert len(rest.get_model_repository_index(headers=bearer(BOB))) == 2
    url = f"http://{guarded.http_address}/v1"
    with openai.OpenAI(base_url=url, api_key=BOSS) as client:
        assert client.audio.transcriptions.create(model=MODEL, file=sample.path).text == sample.text
    with openai.OpenAI(base_url=url, api_key="x") as client:
        with pytest.raises(openai.AuthenticationError) as refusal:
            client.models.list()
        assert refusal.value.code == "invalid_api_key"


def test_a_socket_carries_a_key_in_its_url_or_as_a_subprotocol(guarded):
    vosk, http = guarded.address_of("Vosk"), guarded.http_address
    encoded = base64.urlsafe_b64encode(ANN.encode()).decode().rstrip("=")
    for url, offers in [
        (f"ws://{vosk}/?api_key={ANN}", None),
        (f"ws://anybody:{ANN}@{vosk}/", None),
        (f"ws://{http}/v1/realtime", ["realtime", f"openai-insecure-api-key.{ANN}"]),
        (f"ws://{http}/parley/stream", ["parley", f"parley-key.{encoded}"]),
    ]:
        with connect(url, subprotocols=offers, proxy=None) as socket:
            assert socket.subprotocol == (offers and offers[0])
    assert fetch(http, f"/v1/models?api_key={ANN}").status == 401


def test_the_commands_carry_a_key(parley, guarded, key_files, sample):
    command = ["transcribe", "--server", guarded.address, sample.path]
    assert "PARLEY_API_KEY" in parley(*command, status=1).stderr
    assert parley(*command, env={"PARLEY_API_KEY": BOB}).stdout.strip() == sample.text
    assert parley(*command, "--api-key-file", key_files[0]).stdout.strip() == sample.text


def test_management_needs_a_key_of_its_own(guarded):
    client = guarded.client()
    for call in [
        lambda headers: client.update_log_settings({"log_info": True}, headers=headers),
        lambda headers: client.get_trace_settings(headers=headers),
        lambda headers: client.unregister_system_shared_memory(headers=headers),
    ]:
        with pytest.raises(InferenceServerException, match=r"PERMISSION_DENIED.*--management-key"):
            call(bearer(ANN))
        call(bearer(BOSS))
    for verb in ["load", "unload"]:
        with pytest.raises(InferenceServerException, match="PERMISSION_DENIED"):
            getattr(client, f"{verb}_model")(MODEL, headers=bearer(ANN))
        path = f"/v2/repository/models/{MODEL}/{verb}"
        assert fetch(guarded.http_address, path, "POST", **bearer(ANN)).status == 403
    assert fetch(guarded.http_address, "/v2/logging", **bearer(BOSS)).status == 200


def test_another_key_cannot_continue_or_restart_a_stream(guarded, speech, sample):
    ann, bob = guarded.stream(headers=bearer(ANN)), guarded.stream(headers=bearer(BOB))
    ann.ask(speech, start=True)
    with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT"):
        bob.ask(silence(0.1), end=True)
    assert bob.ask(silence(0.1), start=True, end=True).text == ""
    assert ann.ask(silence(0.1), end=True).text == sample.text


def generate(server, key, **body):
    path = f"/v2/models/{CHAT}/generate"
    response = fetch(server.http_address, path, "POST", json.dumps(body), **bearer(key))
    return response.status, json.loads(response.body)


def test_another_key_cannot_reach_a_session(guarded):
    first = {"text_input": "The word is plum.", "op": "prefill", "sequence_start": True}
    assert generate(guarded, ANN, sequence_id=5, **first)[0] == 200
    for op in ["status", "cancel", "decode"]:
        assert generate(guarded, BOB, sequence_id=5, op=op)[0] == 400
    clone = {"sequence_id": 6, "sequence_start": True, "op": "clone", "from": 5}
    assert generate(guarded, BOB, **clone)[0] == 404
    assert generate(guarded, ANN, **clone)[0] == 200


def test_another_key_shares_no_cached_prefix(guarded):
    def cached(key):
        with openai.OpenAI(base_url=f"http://{guarded.http_address}/v1", api_key=key) as client:
            messages = [{"role": "user", "content": "A secret. " * 20}]
            answer = client.chat.completions.create(model=CHAT, messages=messages, max_tokens=1)
        return answer.usage.prompt_tokens_details.cached_tokens

    cached(ANN)
    assert cached(BOB) == 0
    assert cached(ANN) > 60


def test_the_log_is_json_with_request_ids_and_without_keys(guarded):
    name = 'odd "id" \\ {%v}'
    body = json.dumps({"prompt": "A private matter", "max_tokens": 1})
    sent = {"X_Request_Id": name, **bearer(ANN)}
    response = fetch(guarded.http_address, "/v1/completions", "POST", body, **sent)
    assert response.headers["X-Request-Id"] == name
    with vosk_socket(guarded, f"/?api_key={BOB}") as socket:
        socket.send(b"")
        socket.recv(PATIENCE)
    made = fetch(guarded.http_address, "/last").headers["X-Request-Id"]
    guarded.wait_for_log(made)
    guarded.wait_for_log(rf"model {CHAT}: OK.*odd|odd.*model {CHAT}: OK")
    lines = [json.loads(line) for line in guarded.log.splitlines()]
    assert all({"time", "level", "message"} <= set(line) for line in lines)
    of_http, of_model = sorted(line["message"] for line in lines if line.get("request_id") == name)
    assert of_http.endswith("200") and of_model.startswith(f"model {CHAT}: OK")
    assert not any(secret in guarded.log for secret in (ANN, BOB, BOSS, "private matter"))


def test_management_keys_alone_leave_inference_open(serve, key_files):
    with serve("--management-key-file", key_files[1]) as server:
        assert server.infer(silence(0.1), headers=bearer("placeholder")).text == ""
        assert fetch(server.http_address, "/v2/logging").status == 401


def test_without_management_keys_nobody_manages(serve, key_files):
    with serve("--api-key-file", key_files[0], "--open-metrics") as server:
        assert fetch(server.http_address, "/v2/logging", **bearer(ANN)).status == 403
        assert fetch(server.metrics_address, "/metrics").status == 200
        assert fetch(server.http_address, "/metrics").status == 401
        assert "with no API key" not in server.log


def test_another_address_without_a_key_is_warned_of(serve):
    with serve("--host", "0.0.0.0") as server:
        assert "with no API key" in server.log


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "0 keys"),
        ("# none\n", "0 keys"),
        ("good\nnot good\n", "line 2"),
        ("name good\n", "KEY # LABEL"),
        ("good # " + "x" * 65, "64 bytes"),
    ],
)
def test_a_wrong_key_file_stops_the_start(parley, model_dir, tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    flags = ["--model", model_dir, *FREE_PORTS, "--api-key-file", tmp_path / "keys"]
    log = parley("serve", *flags, status=1).stderr
    assert cause in log and "good" not in log


@pytest.mark.parametrize("way", ["", "../" * 20, "conf/../../../../../.."])
def test_an_uploaded_model_can_name_no_other_file(serve, tmp_path, way):
    (tmp_path / "private.conf").write_text("top secret\n")
    options = f"--ivector-extraction-config={way}{tmp_path}/private.conf\n"
    flags = ["--model-control-mode", "explicit", "--allow-file-upload"]
    with serve(*flags) as server, pytest.raises(InferenceServerException) as refusal:
        files = {"file:1/conf/online.conf": options.encode()}
        server.client().load_model("sent", config='{"backend": "kaldi"}', files=files)
    assert "1/conf/private.conf" in str(refusal.value) and "secret" not in str(refusal.value)
