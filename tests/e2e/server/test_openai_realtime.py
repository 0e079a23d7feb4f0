"""OpenAI's realtime transcription, with the stock `openai` and `websockets` packages."""

import base64
import contextlib
import json
import random

import numpy as np
import pytest
import soundfile
from openai.types.beta import realtime as beta
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, pieces, silence
from tests.e2e.server.openai_audio import GERMAN, WHISPER, wav
from tests.e2e.server.openai_client import client_of
from tests.support.spoken import plain_words

CURRENT = TypeAdapter(RealtimeServerEvent)
BETA = TypeAdapter(beta.RealtimeServerEvent)
FIRST_SENTENCE = "the morning train leaves the station at seven"


def resampled(samples, rate, source_rate=RATE):
    count = len(samples) * rate // source_rate
    spectrum = np.fft.rfft(samples)[: count // 2 + 1]
    return (np.fft.irfft(spectrum, count) * rate / source_rate).clip(-32768, 32767).astype("<i2")


def pcm(samples):
    return resampled(samples, 24000).tobytes()


def kind(event):
    return event["type"].rpartition(".")[2]


def only(events, wanted):
    return [event for event in events if kind(event) == wanted]


def deltas(events):
    return "".join(event["delta"] for event in only(events, "delta"))


class Session:
    """Checks each event against the types of the `openai` package."""

    def __init__(self, socket, types):
        self.socket = socket
        self.types = types
        self.created = self.next()

    def next(self):
        event = json.loads(self.socket.recv(PATIENCE))
        if event["type"] == "transcription_session.created":  # the package has no type for it
            beta.TranscriptionSession.model_validate(event["session"])
        else:
            self.types.validate_python(event)
        return event

    def until(self, wanted):
        events = [self.next()]
        while kind(events[-1]) != wanted:
            assert kind(events[-1]) not in ("error", "failed"), events[-1]
            events.append(self.next())
        return events

    def send(self, event_type, **members):
        self.socket.send(json.dumps({"type": event_type, **members}))

    def update(self, include=None, **audio_input):
        session = {"type": "transcription", "audio": {"input": audio_input}}
        self.send("session.update", session=session | ({"include": include} if include else {}))

    def append(self, audio, size=2400):
        for piece in pieces(audio, size):
            self.send("input_audio_buffer.append", audio=base64.b64encode(piece).decode())

    def commit(self):
        self.send("input_audio_buffer.commit")
        return self.until("completed")

    def drain(self):
        """All that the events so far have caused."""
        self.update()
        return self.until("updated")[:-1]


@contextlib.contextmanager
def session_of(server, query="intent=transcription", types=CURRENT, **options):
    with connect(f"ws://{server.http_address}/v1/realtime?{query}", **options) as socket:
        yield Session(socket, types)


@pytest.fixture
def session(two_speech_models):
    with session_of(two_speech_models) as opened:
        yield opened


@pytest.fixture(scope="module")
def opening(speech):
    return speech[: int(2.8 * RATE)]


def test_the_stock_client_gets_words_before_it_commits(two_speech_models, speech, sample):
    with (
        client_of(two_speech_models) as client,
        client.realtime.connect(model="gpt-realtime") as connection,
    ):
        assert connection.recv().type == "session.created"
        connection.session.update(
            session={"type": "transcription", "audio": {"input": {"turn_detection": None}}}
        )
        assert connection.recv().session.audio.input.turn_detection is None
        # One long message, which is parsed aside.
        connection.input_audio_buffer.append(audio=base64.b64encode(pcm(speech)).decode())
        events = [connection.recv().to_dict()]
        assert kind(events[0]) == "delta"
        connection.input_audio_buffer.commit()
        while kind(events[-1]) != "done":
            events.append(connection.recv().to_dict())
    assert deltas(events) == only(events, "completed")[0]["transcript"] == sample.text
    assert len(only(events, "delta")) > 3
    assert {event.get("item_id") or event["item"]["id"] for event in events} == {
        events[0]["item_id"]
    }
    assert events[-1]["item"]["content"][0]["transcript"] == sample.text


@pytest.mark.parametrize("model", [MODEL, WHISPER])
def test_the_server_finds_the_turns_as_livekit_asks(session, opening, model):
    session.update(
        format={"type": "audio/pcm", "rate": 24000},
        transcription={"model": model, "language": "en", "prompt": "Trains.", "keywords": []},
        turn_detection={
            "type": "server_vad",
            "threshold": 0.5,
            "prefix_padding_ms": 600,
            "silence_duration_ms": 350,
        },
        noise_reduction={"type": "near_field"},
    )
    session.append(pcm(np.concatenate([silence(2), opening, silence(2), opening, silence(1.2)])))
    session.until("updated")
    previous = None
    for start_ms in (2000, 6800):
        events = session.until("done")
        steps = [event for event in events if kind(event) != "delta"]
        started, stopped, committed, added, completed, _ = steps
        assert events[0] == started
        assert (kind(started), kind(stopped), kind(added)) == (
            "speech_started",
            "speech_stopped",
            "added",
        )
        assert started["audio_start_ms"] == pytest.approx(start_ms - 600, abs=400)
        assert stopped["audio_end_ms"] == pytest.approx(start_ms + 3100, abs=500)
        assert committed["previous_item_id"] == previous
        assert started["item_id"] == completed["item_id"] != previous
        assert deltas(events) == completed["transcript"]
        assert plain_words(completed["transcript"]) == FIRST_SENTENCE
        previous = started["item_id"]
    assert session.drain() == []


def test_a_model_without_turn_detection_at_openai_waits_for_commits(session, opening):
    session.update(transcription={"model": "gpt-realtime-whisper"})
    session.until("updated")
    session.append(pcm(np.concatenate([opening, silence(2), opening])), size=961)
    events = session.commit()
    assert not only(events, "speech_started")
    assert events[-1]["transcript"] == deltas(events) == f"{FIRST_SENTENCE} {FIRST_SENTENCE}"
    assert events[-1]["usage"] == {"type": "duration", "seconds": 8}


def test_a_commit_ends_a_detected_turn_and_may_follow_one(session, opening):
    session.append(pcm(opening[: int(2.55 * RATE)]))
    events = session.commit()
    assert only(events, "speech_stopped")[0]["audio_end_ms"] == 2550
    assert events[-1]["transcript"] == FIRST_SENTENCE
    session.append(pcm(np.concatenate([opening, silence(1.5)])))
    assert session.until("completed")[-1]["transcript"] == FIRST_SENTENCE
    assert session.commit()[-1]["transcript"] == ""


@pytest.mark.parametrize("model", [MODEL, WHISPER])
def test_clear_drops_the_audio(session, speech, opening, model):
    session.update(transcription={"model": model}, turn_detection=None)
    session.append(pcm(speech[len(opening) :]))
    session.send("input_audio_buffer.clear")
    session.until("cleared")
    session.send("input_audio_buffer.commit", event_id="mine")
    error = session.next()["error"]
    assert (error["code"], error["event_id"]) == ("input_audio_buffer_commit_empty", "mine")
    session.append(pcm(opening))
    events = session.commit()
    assert plain_words(events[-1]["transcript"]) == plain_words(deltas(events)) == FIRST_SENTENCE


def test_the_model_changes_between_turns_without_waiting(session, opening):
    german, rate = soundfile.read(GERMAN, dtype="int16")
    session.update(turn_detection=None)
    session.append(pcm(opening))
    session.send("input_audio_buffer.commit")
    session.update(
        transcription={"model": WHISPER, "languages": ["de", "en"]},
        include=["item.input_audio_transcription.logprobs"],
    )
    session.append(resampled(german, 24000, rate).tobytes())
    first = session.commit()[-1]
    second = session.until("completed")[-1]
    assert first["transcript"] == FIRST_SENTENCE
    assert "logprobs" not in first
    assert second["transcript"].startswith("Guten Morgen")
    assert second["languages"] == [{"code": "de"}]
    assert "".join(item["token"] for item in second["logprobs"]) == second["transcript"]


def test_an_update_within_a_turn_loses_no_words(session, speech, opening, sample):
    session.update(turn_detection=None)
    session.append(pcm(opening))
    session.update(format={"type": "audio/pcm"}, transcription={"keywords": ["ticket", "xqzzy"]})
    session.append(pcm(speech[len(opening) :]))
    events = session.commit()
    assert events[-1]["transcript"] == deltas(events) == sample.text


def test_a_second_pass_revises_the_transcript_but_not_the_deltas(serve, whisper_dir, opening):
    with serve("--second-pass", whisper_dir) as server, session_of(server) as session:
        session.append(pcm(np.concatenate([opening, silence(1.5)])))
        events = session.until("completed")
    assert events[-1]["transcript"].startswith("The ")
    assert deltas(events).startswith("the morning train")
    assert plain_words(deltas(events)) == plain_words(events[-1]["transcript"]) == FIRST_SENTENCE


@pytest.mark.parametrize(("name", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_g711(session, opening, name, subtype):
    samples = resampled(opening, 8000)
    session.update(format={"type": name}, turn_detection=None)
    session.append(wav(samples, 8000, subtype)[-len(samples) :], size=160)
    completed = session.commit()[-1]
    assert "the station at seven" in completed["transcript"]
    assert completed["usage"]["seconds"] == 3


@pytest.mark.parametrize(
    "options",
    [
        {"additional_headers": {"OpenAI-Beta": "realtime=v1"}},
        {"subprotocols": ["realtime", "openai-insecure-api-key.x", "openai-beta.realtime-v1"]},
    ],
)
def test_the_beta(two_speech_models, opening, options):
    with session_of(two_speech_models, types=BETA, **options) as session:
        assert session.socket.subprotocol == ("realtime" if "subprotocols" in options else None)
        assert session.created["type"] == "transcription_session.created"
        settings = {
            "input_audio_format": "pcm16",
            "input_audio_transcription": {"model": "whisper-1", "language": "en", "prompt": ""},
            "turn_detection": {"type": "server_vad", "silence_duration_ms": 300},
        }
        session.send("transcription_session.update", session=settings)
        updated = session.next()
        assert updated["type"] == "transcription_session.updated"
        assert updated["session"]["turn_detection"]["silence_duration_ms"] == 300
        session.append(pcm(np.concatenate([opening, silence(1)])))
        events = session.until("completed")
    assert only(events, "created")[0]["item"]["role"] == "user"
    assert events[-1]["transcript"] == FIRST_SENTENCE


def test_errors_leave_the_session_as_it_was(session, opening):
    def refusal():
        event = session.next()
        assert event["type"] == "error"
        return event["error"]

    for message, cause in [
        ("{", "not valid JSON"),
        ("[" * 100_000, "nests deeper"),
        ("[]", "must be an object"),
        ("{}", "type is missing"),
        (b"\0\0", "binary message"),
        ('{"type": "response.create"}', "only transcribes"),
        ('{"type": "input_audio_buffer.append", "audio": "?"}', "base64"),
        ('{"type": "session.update", "session": {"type": "realtime"}}', "cannot be changed"),
        ('{"type": "session.update", "session": {"include": ["x"]}}', "logprobs"),
    ]:
        session.socket.send(message)
        assert cause in refusal()["message"]
    for settings, param in [
        ({"format": {"type": "audio/opus"}}, "format.type"),
        ({"format": {"rate": 1}}, "format.rate"),
        ({"turn_detection": {"silence_duration_ms": -1}}, "turn_detection.silence_duration_ms"),
        ({"transcription": {"keywords": "one"}}, "transcription.keywords"),
        ({"transcription": {"model": WHISPER, "language": "tlh"}}, "transcription.language"),
    ]:
        session.update(**settings)
        assert refusal()["param"] == f"session.audio.input.{param}"
    session.update(transcription={"model": "nobody"})
    assert refusal()["code"] == "model_not_found"
    session.update()
    assert session.next()["session"] == session.created["session"]
    session.append(pcm(opening))
    assert session.commit()[-1]["transcript"] == FIRST_SENTENCE


def test_a_turn_that_the_model_refuses_fails_and_the_next_works(session, opening):
    session.update(turn_detection=None)
    session.append(pcm(opening))
    session.update(transcription={"keywords": ["ticket"]})
    item = only(session.until("updated") + session.until("updated"), "delta")[0]["item_id"]
    session.append(wav(silence(0.01), rate=1))  # a new stream's header is honoured
    failed = session.until("failed")[-1]
    assert failed["item_id"] == item
    assert "sample rate" in failed["error"]["message"]
    session.append(pcm(opening))
    assert session.commit()[-1]["transcript"] == FIRST_SENTENCE


def test_any_value_in_any_place_of_an_update_gets_one_answer(session):
    chance = random.Random(7)
    keys = ["type", "rate", "model", "language", "keywords", "silence_duration_ms"]

    def value(depth):
        if depth and chance.random() < 0.7:
            return {key: value(depth - 1) for key in chance.sample(keys, 2)}
        return chance.choice([None, True, -1, 300, 1e300, "", "en", "\0", [], ["a"], [1], {}])

    answers = []
    for _ in range(300):
        place = chance.choice(["format", "transcription", "turn_detection"])
        session.update(**{place: value(2 if chance.random() < 0.2 else 1)})
        answers.append(kind(session.next()))
    assert set(answers) == {"updated", "error"}


def test_an_unknown_model_in_the_address_is_not_found(two_speech_models):
    with pytest.raises(InvalidStatus) as refusal, session_of(two_speech_models, "model=nobody"):
        pass
    assert refusal.value.response.status_code == 404
    assert json.loads(refusal.value.response.body)["error"]["code"] == "model_not_found"


def test_a_session_holds_one_slot_until_it_disconnects(serve, opening):
    with serve("--max-streams", 1) as server, session_of(server) as waiting:
        with session_of(server) as first:
            first.append(pcm(silence(0.1)))
            first.send("input_audio_buffer.clear")
            first.update(turn_detection=None)
            first.until("updated")
            waiting.append(pcm(silence(0.05)))
            assert "--max-streams" in waiting.next()["error"]["message"]
        for _ in range(10_000):
            waiting.update(turn_detection=None)
            if kind(waiting.next()) == "updated":
                break
        waiting.append(pcm(opening))
        assert waiting.commit()[-1]["transcript"] == FIRST_SENTENCE


def test_a_turn_that_is_never_committed_ends_after_half_an_hour(session):
    session.update(format={"type": "audio/pcmu"}, transcription={"model": WHISPER})
    session.update(turn_detection=None)
    session.append(b"\xff" * 8000 * 1801, size=8000 * 100)
    assert session.until("completed")[-1]["usage"]["seconds"] == 1800
    assert session.commit()[-1]["usage"]["seconds"] == 1
