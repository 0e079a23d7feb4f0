"""--max-memory-mb."""

import contextlib
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
import soundfile
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosed

from tests.e2e.server.harness import FREE_PORTS, MODEL, PATIENCE, RATE, pieces
from tests.e2e.server.wire import dial, exchange, fetch, open_sequences, vosk_socket, wait_until

pytestmark = pytest.mark.unsanitized

ROOM_MB = 100


def megabytes(server, name):
    page = fetch(server.metrics_address, "/metrics").body.decode()
    return float(re.search(rf"^parley_memory_{name}_bytes (\S+)", page, re.M)[1]) / 2**20


@pytest.fixture(scope="module")
def budget(serve, speech):
    with serve() as server:
        server.infer(speech)
        return round(megabytes(server, "used")) + ROOM_MB


def test_streams_are_refused_at_the_budget_and_the_others_go_on(serve, budget, speech, sample):
    first, *rest = pieces(speech.tobytes(), 2 * RATE)
    flags = ["--max-memory-mb", budget, "--vosk-port", 0]
    with serve(*flags, "--exit-timeout-secs", 0) as server, vosk_socket(server) as call:
        call.send(json.dumps({"config": {"sample_rate": RATE}}))
        call.send(first)
        call.recv(PATIENCE)
        crowd = server.stream()
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*--max-memory-mb"):
            for sequence in range(1, 1000):
                crowd.ask(first, sequence, start=True)
        assert sequence > 10 and megabytes(server, "used") < megabytes(server, "budget") == budget
        for message in [*rest, '{"eof":1}']:
            call.send(message)
        assert json.loads(list(call)[-1])["text"] == sample.text
        server.close_clients()
        wait_until(lambda: open_sequences(server) == 0)
        assert server.infer(speech).text == sample.text


def upload(server, wav):
    url = f"http://{server.http_address}/v1"
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=PATIENCE) as client:
        return client.audio.transcriptions.create(model=MODEL, file=("a.wav", wav)).text


@pytest.mark.parametrize("form", ["upload", "file", "samples"])
def test_recordings_wait_for_memory(serve, budget, speech, sample, form):
    wav = io.BytesIO()
    soundfile.write(wav, speech, RATE, format="WAV")
    send = {
        "upload": lambda: upload(server, wav.getvalue()),
        "file": lambda: server.infer(wav.getvalue()).text,
        "samples": lambda: server.infer(speech).text,
    }[form]
    with (
        serve("--max-memory-mb", budget, "--threads", 1) as server,
        ThreadPoolExecutor(100) as pool,
    ):
        answers = [pool.submit(send) for _ in range(100)]
        assert {answer.result() for answer in answers} == {sample.text}
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024 < 1.1 * budget
        assert server.stream().ask(speech[:RATE], start=True).final


def test_messages_that_do_not_fit_are_refused(serve, budget):
    size = 3 * ROOM_MB << 20
    flags = ["--http-max-input-size", size, "--max-message-bytes", size]
    with serve("--max-memory-mb", budget, "--wyoming-port", 0, "--vosk-port", 0, *flags) as server:
        head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {size}\r\n\r\n"
        reply = exchange(server.http_address, head.encode())
        assert reply.startswith(b"HTTP/1.1 503") and b"--max-memory-mb" in reply
        event = json.dumps({"type": "ping", "payload_length": size}) + "\n"
        assert b"--max-memory-mb" in exchange(server.address_of("Wyoming"), event.encode())
        with vosk_socket(server) as socket, contextlib.suppress(ConnectionClosed):
            socket.send(bytes(1 << 20) for _ in range(size >> 20))
            socket.recv(PATIENCE)
        assert socket.close_code == 1013


def test_an_upload_in_a_tmpfs_counts(serve, budget, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    head = (
        "POST /v1/audio/transcriptions HTTP/1.1\r\nContent-Length: 90000000\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    with serve("--max-memory-mb", budget) as server:
        before = megabytes(server, "used")
        with dial(server.http_address) as connection:
            connection.sendall(head.encode() + bytes(20 << 20))
            wait_until(lambda: megabytes(server, "used") > before + 15)
        wait_until(lambda: megabytes(server, "used") < before + 15)


def test_a_model_that_does_not_fit_is_not_served(parley, model_dir):
    flags = ["--model", model_dir, "--max-memory-mb", 50, *FREE_PORTS]
    assert "of 50 MiB (--max-memory-mb)" in parley("serve", *flags, status=1).stderr
