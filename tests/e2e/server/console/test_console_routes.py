"""The console's files and its WebSocket, without a browser."""

import contextlib
import json
import random
import urllib.error
import urllib.request

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.e2e.conftest import ROOT
from tests.e2e.server.console.driver import VOICE
from tests.e2e.server.harness import MODEL, PATIENCE
from tests.e2e.server.language import BRIEF, CHAT, ENDLESS
from tests.support.docs import run_example

END, FINALIZE, CANCEL = ({"op": op} for op in ("end", "finalize", "cancel"))
SOUND = '{"op":"sound"}'


@contextlib.contextmanager
def open_stream(server, *messages, path="stream"):
    with connect(f"ws://{server.http_address}/parley/{path}", proxy=None, max_queue=None) as socket:
        send(socket, *messages)
        yield socket


def send(socket, *messages):
    for message in messages:
        socket.send(json.dumps(message) if isinstance(message, dict) else message)


def receive(socket):
    return json.loads(socket.recv(PATIENCE))


def until_closed(socket):
    """The messages, and the close code."""
    messages = []
    try:
        while True:
            messages.append(receive(socket))
    except ConnectionClosed as closed:
        return messages, closed.rcvd.code


def test_every_file_is_served_under_a_policy_and_revalidated(console_server):
    for file in (ROOT / "web").iterdir():
        path = "" if file.name == "index.html" else f"console/{file.name}"
        url = f"http://{console_server.http_address}/{path}"
        with urllib.request.urlopen(url) as response:
            assert response.read() == file.read_bytes()
        headers = response.headers
        assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == (
            "no-cache",
            "nosniff",
        )
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        again = urllib.request.Request(url, headers={"If-None-Match": f"W/{headers['ETag']}"})
        with pytest.raises(urllib.error.HTTPError, match="304"):
            urllib.request.urlopen(again)


def test_the_example_transcribes_the_sample(console_server, sample):
    assert run_example("reference/websocket.md", console_server).split() == sample.text.split()


def test_each_message_is_answered_once(console_server, speech):
    opening = {"parameters": {"phrases": ["the morning train", "[unk]"], "sample_rate": 16000}}
    audio = speech[:16000].tobytes()
    with open_stream(console_server, opening, audio, FINALIZE, audio, END) as socket:
        messages, code = until_closed(socket)
    assert code == 1000 and [message["answered"] for message in messages] == [True] * 5
    assert [message["result"]["final"] for message in messages] == [False, False, True, False, True]
    assert "morning train" in messages[2]["result"]["text"]


def test_the_opening_takes_finalize_like_any_first_request(console_server):
    with open_stream(console_server, {"parameters": {"finalize": True}}) as socket:
        assert receive(socket)["result"]["final"]


def test_a_voice_model_streams_its_answer(console_server, speech):
    opening = {"model": VOICE, "sampling_parameters": BRIEF}
    with open_stream(console_server, opening, speech[:32000].tobytes(), END) as socket:
        messages, code = until_closed(socket)
    done = messages[-1]["result"]
    assert (code, done["event"], done["output_tokens"]) == (1000, "done", BRIEF["max_tokens"])
    assert "".join(message.get("text_output", "") for message in messages) == done["text"] != ""


def test_a_voice_model_goes_on_from_earlier_messages(console_server, speech):
    def prompt_tokens(turns):
        turn = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
        opening = {"model": VOICE, "sampling_parameters": BRIEF, "messages": turn * turns}
        with open_stream(console_server, opening, speech[:32000].tobytes(), END) as socket:
            messages, _ = until_closed(socket)
        assert sum(message["answered"] for message in messages) == 3
        return messages[-1]["result"]["prompt_tokens"]

    none, one, most = map(prompt_tokens, (0, 1, 100))
    assert most - none == 100 * (one - none) > 0


def test_cancel_interrupts_an_answer(console_server, speech):
    opening = {"model": VOICE, "sampling_parameters": ENDLESS}
    with open_stream(console_server, opening, speech[:32000].tobytes(), FINALIZE) as socket:
        while "text_output" not in receive(socket):
            pass
        send(socket, CANCEL, END)
        messages, code = until_closed(socket)
    assert code == 1000 and "interrupted" in [message["result"]["event"] for message in messages]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([b"\0\0"], "audio came first"),
        (["{"], "not valid JSON"),
        (["[" * 1000], "nests deeper"),
        ([" " * (5 << 20)], "longer than"),
        ([{"model": 7}], 'the number "model"'),
        ([{"modle": MODEL}], '"modle"'),
        ([{"model": "../x"}], f'is served; use "{MODEL}"'),
        ([{"model": CHAT}], "not a speech model"),
        ([{"parameters": {"sample_rate": [1]}}], "sample_rate"),
        ([{"sampling_parameters": BRIEF}], "only a voice model"),
        ([{"model": VOICE, "sampling_parameters": {"n": 2}}], "one answer"),
        ([{"messages": [{"role": "user", "content": "Hi"}]}], "only a voice model"),
        ([{"model": VOICE, "messages": [{"role": "tool", "content": ""}]}], "user or assistant"),
        ([{"model": VOICE, "messages": [1] * 201}], "more than 200"),
        ([{}, CANCEL], "only a voice model"),
        ([{}, {"op": "dance"}], "finalize"),
        ([{"parameters": {"encoding": "file"}}, b"junk" * 100, END], "AUDIO"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_its_cause_and_a_close(console_server, messages, cause):
    with open_stream(console_server, *messages) as socket:
        received, code = until_closed(socket)
    assert code != 1000 and cause in received[-1]["error"]
    assert received[-1]["code"] in ("INVALID_ARGUMENT", "NOT_FOUND")


def test_a_damaged_opening_is_served_or_refused(console_server):
    whole = json.dumps({"model": MODEL, "parameters": {"segments": True, "boost": {"train": 2}}})
    choose = random.Random(3)
    outcomes = set()
    for _ in range(100):
        at = choose.randrange(len(whole))
        text = whole[:at] + choose.choice('{}[]",:0\\é ') + whole[at + choose.randrange(3) :]
        with open_stream(console_server, text) as socket:
            outcomes.add(receive(socket).get("code"))
    assert outcomes == {None, "INVALID_ARGUMENT", "NOT_FOUND"}


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([b"\0\0"], "the file came first"),
        ([{"model": CHAT}], "not a speech model"),
        ([{}, SOUND], "it is empty"),
        ([{}, b"junk" * 100, SOUND], "file: "),
        ([{}, b"junk" * 100, '{"op":"end"}'], "file: "),
        ([{}, b"junk", CANCEL], "a later text message"),
        ([{}, (ROOT / "examples/sample.flac").read_bytes(), SOUND, b"more"], "send all pieces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause_and_a_close(console_server, messages, cause):
    with open_stream(console_server, *messages, path="file") as socket:
        received, code = until_closed(socket)
    assert code != 1000 and cause in received[-1]["error"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "doc"}, "srt, vtt or csv"),
        ({"duration": -1}, "a time is -1"),
        ({"segments": [{"channel": 0, "words": [{"word": 1}]}]}, "not a transcript"),
        ({"segments": [[]]}, "not a transcript"),
        ({"format": "csv", "name": "x" * 2000}, "shorten it"),
    ],
)
def test_a_bad_export_gets_its_cause(console_server, change, cause):
    body = json.dumps({"format": "srt", "duration": 1, "segments": []} | change).encode()
    with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
        urllib.request.urlopen(f"http://{console_server.http_address}/parley/export", body)
    assert cause in json.load(refusal.value)["error"]
