"""The forms and the temporary files behind OpenAI's audio API."""

import contextlib
import http.client
import json
import os
import re
import resource
import struct
import time
from pathlib import Path

import numpy as np
import openai
import pytest

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, silence
from tests.e2e.server.openai_audio import WHISPER, wav
from tests.e2e.server.openai_client import client_of

PATH = "/v1/audio/transcriptions"
FORM = "multipart/form-data; boundary=cut"
END = b"--cut--\r\n"
MIB = 1 << 20


def head(name):
    return f'--cut\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()


def part(name, content):
    return head(name) + content + b"\r\n"


def connect(server):
    return contextlib.closing(http.client.HTTPConnection(server.http_address, timeout=PATIENCE))


def post(server, body, content_type=FORM):
    """A body that is no `bytes` goes in chunks."""
    with connect(server) as connection:
        connection.request("POST", PATH, body, {"Content-Type": content_type})
        response = connection.getresponse()
        return response.status, json.load(response)


def spooled(server):
    """The sizes of the server's temporary files."""
    sizes = {}
    for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if re.search(r"/parley-\w{6} \(deleted\)", os.readlink(link)):
                file = link.stat()
                sizes[file.st_ino] = file.st_size
    return list(sizes.values())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


@pytest.fixture(scope="module")
def server(two_speech_models):
    return two_speech_models


@pytest.fixture(scope="module")
def small_server(serve):
    with serve("--max-upload-mb", 1, "--exit-timeout-secs", 1) as running:
        yield running


def test_fields_may_follow_the_file(server, sample):
    body = part("file", sample.path.read_bytes()) + part("model", MODEL.encode())
    body += part("response_format", b"verbose_json") + part("timestamp_granularities", b"word")
    status, answer = post(server, [body[:100], body[100:], END])
    assert status == 200
    assert [word["word"] for word in answer["words"]] == sample.text.split()
    assert "segments" not in answer


@pytest.mark.parametrize(
    ("content_type", "body", "message"),
    [
        ("application/json", b"{}", "must be multipart/form-data"),
        ("multipart/form-data", END, "needs a boundary"),
        (FORM, b"", "does not start with the boundary"),
        (FORM, bytes(4 * MIB), "does not start with the boundary"),
        (FORM, part("file", b"RIFF"), "ends before its closing boundary"),
        (FORM, part("model", b"x") + END, '"file" is missing'),
        (FORM, part("file", b"a") * 2 + END, "two files"),
        (FORM, b"--cut\r\n\r\nx\r\n" + END, "has no name"),
        (FORM, b"--cut\r\n" + b"X: y\r\n" * 4000, "bytes of headers"),
        (FORM, part("x", b"") * 3000 + END, "more than 2048 fields"),
        (FORM, part("audio", bytes(MIB)) + END, 'its field is named "file"'),
        (FORM, part("file", wav(silence(1))) + part("prompt", b"\xff") + END, "must be UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_form_is_refused(server, content_type, body, message):
    status, answer = post(server, body, content_type)
    assert status == 400
    assert set(answer["error"]) == {"message", "type", "param", "code"}
    assert message in answer["error"]["message"]


@pytest.mark.unsanitized
def test_three_hours_take_little_memory(server, speech, sample):
    """Whisper passes over silence, so this costs little more than the reading."""
    speech_then_minutes = [speech.tobytes(), *[silence(60).tobytes()] * 180]
    size = sum(map(len, speech_then_minutes)) + speech.nbytes
    header = wav(speech)[:40] + struct.pack("<I", size)
    fields = part("model", WHISPER.encode()) + part("response_format", b"verbose_json")
    post(server, fields + part("file", wav(speech)) + END)
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # resets the peak
    before = peak_memory(server)
    body = [fields, head("file"), header, *speech_then_minutes, speech.tobytes(), b"\r\n", END]
    status, answer = post(server, body)
    assert status == 200
    assert peak_memory(server) - before < size / 4
    assert answer["duration"] == pytest.approx(size / 2 / RATE, abs=0.001)
    assert answer["segments"][-1]["end"] > 3 * 3600
    assert answer["text"].endswith("cold in the mountains.")
    wait_until(lambda: not spooled(server))


def test_text_streams_while_the_file_is_decoded_and_a_disconnect_stops_that(server, speech):
    def finished():
        stats = server.client().get_inference_statistics(MODEL).model_stats[0].inference_stats
        server.close_clients()
        return stats.success.count, stats.fail.count

    succeeded, failed = finished()
    long = wav(np.tile(np.concatenate([speech, silence(1)]), 100))
    with (
        client_of(server) as client,
        client.audio.transcriptions.create(file=long, model=MODEL, stream=True) as events,
    ):
        assert next(events).delta.startswith("the morning train")
        assert spooled(server) == [len(long)]
    wait_until(lambda: not spooled(server))
    assert finished() == (succeeded, failed + 1)


def test_uploads_have_a_limit_each_and_one_together(small_server):
    server = small_server
    nearly_all = head("file") + bytes(MIB - 1000)
    assert post(server, nearly_all + bytes(2000) + b"\r\n" + END)[0] == 413
    quiet = part("file", wav(silence(20))) + END
    with contextlib.ExitStack() as stalled:
        for _ in range(4):
            connection = stalled.enter_context(connect(server))
            connection.request(
                "POST", PATH, nearly_all, {"Content-Type": FORM, "Content-Length": MIB}
            )
        # Any that is still being written could be the one to meet the limit.
        wait_until(lambda: sum(size > MIB - 1020 for size in spooled(server)) == 4)
        status, answer = post(server, quiet)
        assert status == 503
        assert f"together may have {4 * MIB} bytes" in answer["error"]["message"]
    wait_until(lambda: not spooled(server))
    assert post(server, quiet)[0] == 200


def test_a_disk_that_takes_no_more_fails_only_that_upload(small_server, speech, sample):
    pid = small_server.process.pid
    former = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (MIB // 2, former[1]))
    try:
        with client_of(small_server) as client:
            create = client.audio.transcriptions.create
            with pytest.raises(openai.APIStatusError, match="TMPDIR with more room") as refusal:
                create(file=wav(silence(30)), model=MODEL)
            assert refusal.value.status_code == 507
            assert create(file=wav(speech), model="whisper-1").text == sample.text
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, former)
