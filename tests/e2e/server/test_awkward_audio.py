"""Containers, channels and wrongly declared audio, on each protocol."""

import json

import numpy as np
import openai
import pytest
import srt
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosedError
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.error import Error

from tests.e2e.server.harness import MODEL, RATE
from tests.e2e.server.openai_audio import wav
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.test_openai_realtime import kind, session_of
from tests.e2e.server.test_vosk import converse
from tests.e2e.server.test_wyoming import spoken, talk
from tests.e2e.server.wire import vosk_socket
from tests.support import recordings
from tests.support.recordings import SENTENCE, sentence_as

BARE_MP3 = ("-id3v2_version", "0", "-f", "mp3")
NOT_SAMPLES = {
    "WebM": ("-f", "webm"),
    "FLAC": ("-f", "flac"),
    "MP3": BARE_MP3,
    "pcm_f32le": ("-f", "f32le"),
    "mulaw": ("-f", "mulaw"),
}


@pytest.fixture(scope="module", params=NOT_SAMPLES)
def misdeclared(request):
    """The name that an error must give, and the audio."""
    return request.param, sentence_as(*NOT_SAMPLES[request.param])


@pytest.fixture(scope="module")
def create(shared_server):
    with client_of(shared_server) as client:
        yield lambda file, **fields: client.audio.transcriptions.create(
            file=file, model=MODEL, **fields
        )


def test_tensors_name_the_true_encoding(server, misdeclared):
    name, audio = misdeclared
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{name}"):
        server.infer(audio, parameters={"encoding": "pcm_s16le"})


def test_vosk_names_the_true_encoding(server, misdeclared):
    name, audio = misdeclared
    with vosk_socket(server) as socket, pytest.raises(ConnectionClosedError) as closed:
        converse(socket, audio, 3200)
    assert name in closed.value.rcvd.reason


def test_realtime_names_the_true_encoding(server, misdeclared):
    name, audio = misdeclared
    with session_of(server) as session:
        session.append(audio)
        session.send("input_audio_buffer.commit")
        while kind(event := session.next()) not in ("error", "failed", "completed"):
            pass
    assert name in event["error"]["message"]


def test_wyoming_names_the_true_encoding(server, misdeclared):
    name, audio = misdeclared
    (reply,) = talk(server, [AudioChunk(RATE, 2, 1, audio), AudioStop()])
    assert name in Error.from_event(reply).text


@pytest.mark.parametrize("options", [BARE_MP3, ("-f", "adts"), ("-f", "mpegts")])
def test_a_file_without_a_signature_needs_no_encoding(server, options):
    assert server.stream().recognize(sentence_as(*options), 999)[-1].text == SENTENCE


def test_floats_without_an_encoding_are_refused(server):
    with pytest.raises(InferenceServerException, match="looks like pcm_f32le"):
        server.infer(sentence_as("-f", "f32le"))


def test_bytes_like_noise_get_a_warning(server):
    (warning,) = server.infer(np.random.default_rng(1).bytes(RATE)).result["warnings"]
    assert "compressed" in warning


def test_channels_of_a_stream_do_not_cancel(server):
    assert (
        server.stream().recognize(recordings.out_of_phase("-f", "wav"), 3201)[-1].text == SENTENCE
    )
    (reply,) = talk(server, spoken(recordings.out_of_phase("-f", "s16le"), channels=2))
    assert Transcript.from_event(reply).text == SENTENCE


def test_words_lie_at_the_containers_times(server, create, reference, parley):
    video = recordings.late_with_gap()
    start = reference.result["words"][1]["start"]
    upload = create(video, response_format="verbose_json", timestamp_granularities=["word"])
    remote = parley("transcribe", "-", "--server", server.address, "--format", "json", stdin=video)
    for result in (server.infer(video).result, upload.model_dump(), json.loads(remote.stdout)):
        times = [word["start"] for word in result["words"] if word["word"] == "morning"]
        assert times == pytest.approx([start + 4, start + 12.8], abs=0.07)


def test_the_track_with_sound_is_taken_unless_one_is_named(server, create):
    video = recordings.speech_on_track_2()
    for result in (server.infer(video).result, create(video).model_dump()):
        assert result["text"] == SENTENCE
        assert "track 2 was taken" in result["warnings"][0]
    assert create(video, extra_body={"track": 1}).text == ""
    with pytest.raises(openai.BadRequestError, match="no track 3"):
        create(video, extra_body={"track": 3})


@pytest.fixture(scope="module")
def apart(create, speech):
    """Transcribes a call in which the second channel speaks first and last."""
    sentence = speech[: int(2.8 * RATE)]
    call = np.zeros((12 * RATE, 2), np.int16)
    for second, channel in [(0, 1), (4, 0), (8, 1)]:
        call[second * RATE :, channel][: len(sentence)] = sentence
    return lambda **fields: create(wav(call), extra_body={"separate_channels": True}, **fields)


TURNS = f"[2] {SENTENCE}\n[1] {SENTENCE}\n[2] {SENTENCE}"


@pytest.mark.parametrize("response_format", ["json", "verbose_json"])
def test_separate_channels_in_json(apart, response_format):
    answer = apart(response_format=response_format, timestamp_granularities=["segment", "word"])
    answer = answer.model_dump()
    assert answer["text"] == TURNS
    turns = [(turn["channel"], round(turn["start"]), turn["text"]) for turn in answer["segments"]]
    assert turns == [(2, 0, f" {SENTENCE}"), (1, 4, f" {SENTENCE}"), (2, 8, f" {SENTENCE}")]
    assert [word["channel"] for word in answer["words"]] == [2] * 8 + [1] * 8 + [2] * 8
    assert answer["usage"]["seconds"] == 12


def test_separate_channels_in_text_subtitles_and_a_stream(apart):
    assert apart(response_format="text") == TURNS + "\n"
    cues = srt.parse(apart(response_format="srt"))
    assert " ".join(cue.content for cue in cues).split() == TURNS.split()
    assert apart(response_format="vtt").count("[2]") == 2
    *deltas, done = apart(stream=True)
    assert [delta.channel for delta in deltas] == [2, 1, 2]
    assert "".join(delta.delta for delta in deltas) == done.text == TURNS


def test_one_channel_kept_apart(create):
    mono = sentence_as("-f", "wav")
    assert create(mono, extra_body={"separate_channels": True}).text == f"[1] {SENTENCE}"
    with pytest.raises(openai.BadRequestError, match="separate_channels"):
        create(mono, extra_body={"separate_channels": "both"})
