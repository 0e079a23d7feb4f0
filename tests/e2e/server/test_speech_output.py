"""Synthesis models, through the stock clients of OpenAI, Wyoming and Triton."""

import base64
import http.client
import json
import os
import queue
import signal
from pathlib import Path

import numpy as np
import openai
import pytest
import tritonclient.http as rest
from tritonclient.utils import InferenceServerException
from wyoming.audio import AudioChunk
from wyoming.error import Error
from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from tests.e2e.server.harness import PATIENCE, tensor
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.wire import dial, open_sequences, wait_until, wav_file
from tests.support.docs import run_example
from tests.support.processes import children
from tests.support.tiny_voice import speaker_of, write_tiny_voice

TEXT = "Good morning, the weather is nice today."


@pytest.fixture(scope="module")
def server(serve, voice_file, tmp_path_factory):
    """The real voice is `say`, and a repository has the miniature one as `tiny`."""
    repository = tmp_path_factory.mktemp("voices")
    write_tiny_voice(repository / "tiny/1", "model")
    flags = ["--model", f"say={voice_file}", "--model-repository", repository]
    with serve(*flags, "--wyoming-port", 0, "--exit-timeout-secs", 1) as running:
        yield running


def speak(server, text=TEXT, **options):
    options = {"model": "tts-1", "voice": "alloy", "response_format": "pcm"} | options
    return client_of(server).audio.speech.create(input=text, **options)


def pcm(data):
    return np.frombuffer(data, np.int16)


def assert_says_the_text(server, file):
    heard = server.infer(file).text
    assert "good morning" in heard and "weather is nice" in heard


def espeak_of(server):
    (child,) = children(server.process.pid)
    return int(child.name)


@pytest.mark.parametrize(
    ("name", "content_type"),
    [
        (openai.omit, "audio/mpeg"),
        ("opus", "audio/ogg"),
        ("aac", "audio/aac"),
        ("flac", "audio/flac"),
        ("wav", "audio/wav"),
        ("pcm", "audio/pcm"),
    ],
)
def test_each_format_can_be_read_back(server, name, content_type):
    answer = speak(server, response_format=name)
    assert answer.response.headers["content-type"] == content_type
    file = wav_file(pcm(answer.content), 24000) if name == "pcm" else answer.content
    assert_says_the_text(server, file)


def test_events_carry_the_sound(server):
    lines = speak(server, stream_format="sse", response_format="mp3").text.split("\n\n")[:-1]
    *deltas, done = (json.loads(line.removeprefix("data: ")) for line in lines)
    assert done["type"] == "speech.audio.done"
    assert len(deltas) > 5 and {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert_says_the_text(server, b"".join(base64.b64decode(delta["audio"]) for delta in deltas))


@pytest.mark.parametrize("name", ["mp3", "opus", "flac"])
def test_hours_of_speech_begin_at_once_and_stop_when_the_client_goes(server, name):
    create = client_of(server).audio.speech.with_streaming_response.create
    with create(
        model="say", voice="alloy", input=f"{TEXT} " * 20000, response_format=name
    ) as answer:
        assert len(next(answer.iter_bytes(2000))) == 2000
    wait_until(lambda: open_sequences(server) == 0)


def test_a_client_that_does_not_read_holds_the_work_back(server):
    def resident():
        return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * 4096

    before = resident()
    create = client_of(server).audio.speech.with_streaming_response.create
    with create(model="tiny", voice="ben", input="abc, " * 200000, response_format="pcm"):
        for _ in range(3):
            speak(server)
        assert open_sequences(server) == 1
        assert resident() - before < 100 << 20
    wait_until(lambda: open_sequences(server) == 0)


def test_the_voice_is_a_speaker_or_a_served_model(server):
    def speaker(**options):
        return speaker_of(pcm(speak(server, "abc", **options).content))

    assert speaker(model="tiny", voice="nova") == "anna"
    assert speaker(model="tiny", voice="ben") == "ben"
    assert speaker(model="tiny", voice={"id": "2"}) == "2"
    assert speaker(model="gpt-4o-mini-tts", voice="tiny", instructions="Be calm.") == "anna"
    usual, slow = (len(speak(server, "abc", model="tiny", speed=x).content) for x in (1, 0.5))
    assert slow == pytest.approx(2 * usual, rel=0.01)


@pytest.mark.parametrize(
    ("options", "param", "message"),
    [
        ({"text": ""}, "input", "the text to speak"),
        ({"text": " ... !?"}, "input", "nothing to pronounce"),
        ({"text": "a" * (2**20 + 1)}, "input", "in parts"),
        ({"voice": "carl"}, "voice", 'use "say"'),
        ({"voice": "carl", "model": "tiny"}, "voice", "anna, ben"),
        ({"model": "english"}, "model", "not a synthesis model"),
        ({"model": "nonesuch"}, "model", '"say" or "tiny"'),
        ({"speed": 5}, "speed", "0.25 to 4"),
        ({"response_format": "m4a"}, "response_format", "mp3"),
        ({"stream_format": "text"}, "stream_format", "audio or sse"),
    ],
    ids=range(10),
)
def test_a_bad_request_names_its_field(server, options, param, message):
    with pytest.raises((openai.BadRequestError, openai.NotFoundError)) as error:
        speak(server, **options)
    assert error.value.param == param
    assert message in error.value.body["message"]


def test_espeak_is_replaced_when_it_dies_and_inherits_nothing(server):
    with dial(server.http_address):
        os.kill(old := espeak_of(server), signal.SIGKILL)
        assert speak(server, "Hello.").content
    new = Path(f"/proc/{espeak_of(server)}")
    assert not Path(f"/proc/{old}").exists()
    assert sorted(os.listdir(new / "fd")) == ["0", "1", "2"]
    assert b"PARLEY_" not in (new / "environ").read_bytes()


def test_a_hanging_espeak_cuts_off_one_answer_and_blocks_no_other(server):
    connection = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    body = {"model": "say", "input": f"{TEXT} " * 1000, "response_format": "pcm"}
    connection.request("POST", "/v1/audio/speech", json.dumps(body))
    with connection.getresponse() as response:
        os.kill(espeak_of(server), signal.SIGSTOP)
        assert speak(server, "abc", model="tiny").content
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    connection.close()
    assert speak(server, "Hello.").content


class Wyoming:
    def __init__(self, file):
        self.file = file

    def ask(self, *events, until):
        for event in events:
            write_event(event.event(), self.file)
        replies = [read_event(self.file)]
        while replies[-1].type != until:
            replies.append(read_event(self.file))
        return replies

    def error(self, *events):
        (reply,) = self.ask(*events, until="error")
        return Error.from_event(reply).text


@pytest.fixture
def wyoming(server):
    with dial(server.address_of("Wyoming")) as connection, connection.makefile("rwb") as file:
        yield Wyoming(file)


def sound_of(events):
    chunks = [AudioChunk.from_event(event) for event in events if event.type == "audio-chunk"]
    return pcm(b"".join(chunk.audio for chunk in chunks)), chunks[0].rate


def test_home_assistant_finds_the_voices_and_gets_their_sound(server, wyoming):
    (program,) = Info.from_event(*wyoming.ask(Describe(), until="info")).tts
    assert program.installed and program.supports_synthesize_streaming
    say, tiny = program.voices
    assert (say.name, say.languages, say.speakers) == ("say", ["en-US"], None)
    assert [speaker.name for speaker in tiny.speakers] == ["anna", "ben", "2"]
    events = wyoming.ask(Synthesize(TEXT), until="audio-stop")
    assert events[0].type == "audio-start"
    assert_says_the_text(server, wav_file(*sound_of(events)))
    voice = SynthesizeVoice(language="de", speaker="ben")
    samples, rate = sound_of(wyoming.ask(Synthesize("abc", voice), until="audio-stop"))
    assert (speaker_of(samples), rate) == ("ben", 16000)


def test_streamed_text_sounds_before_it_ends_and_only_once(server, wyoming):
    start = [SynthesizeStart(SynthesizeVoice("say")), SynthesizeChunk("Good mor")]
    events = wyoming.ask(*start, SynthesizeChunk("ning, the wea"), until="audio-chunk")
    rest = [SynthesizeChunk("ther is nice today."), Synthesize(TEXT), SynthesizeStop()]
    events += wyoming.ask(*rest, until="synthesize-stopped")
    others = [event.type for event in events if event.type != "audio-chunk"]
    assert others == ["audio-start", "audio-stop", "synthesize-stopped"]
    samples, rate = sound_of(events)
    assert len(samples) < 4 * rate
    assert_says_the_text(server, wav_file(samples, rate))


def test_wyoming_goes_on_after_bad_input(server, wyoming):
    assert "nothing to pronounce" in wyoming.error(Synthesize(""))
    assert '"say" or "tiny"' in wyoming.error(Synthesize("a", SynthesizeVoice("carl")))
    assert "language" in wyoming.error(Synthesize("a", SynthesizeVoice(language="fr")))
    assert "plain text" in wyoming.error(Synthesize("<speak>a</speak>", text_format="ssml"))
    assert "before synthesize-start" in wyoming.error(SynthesizeChunk("a"))
    assert "before synthesize-start" in wyoming.error(SynthesizeStop())
    assert "no speaker" in wyoming.error(SynthesizeStart(SynthesizeVoice(speaker="carl")))
    assert "still open" in wyoming.error(SynthesizeStart())
    assert len(wyoming.ask(SynthesizeChunk("a"), SynthesizeStop(), until="synthesize-stopped")) == 1
    assert sound_of(wyoming.ask(Synthesize("Hello."), until="audio-stop"))[0].any()
    assert open_sequences(server) == 0


def text_input(text):
    return [tensor("text_input", np.array([text.encode()], dtype=object))]


def test_a_unary_call_gives_the_whole_sound(server):
    result = server.client().infer("say", text_input(TEXT), parameters={"sample_rate": 16000})
    assert result.as_numpy("SAMPLE_RATE") == [16000]
    assert result.as_numpy("SPOKEN_BYTES") == [len(TEXT)]
    assert_says_the_text(server, result.as_numpy("AUDIO"))
    with rest.InferenceServerClient(server.http_address) as client:
        text = rest.InferInput("text_input", [1], "BYTES")
        text.set_data_from_numpy(np.array([b"abc"], dtype=object))
        result = client.infer("tiny", [text], parameters={"speaker": "ben", "speed": "1.5"})
        assert speaker_of(result.as_numpy("AUDIO")) == "ben"
    with pytest.raises(InferenceServerException, match="use a stream"):
        server.client().infer("tiny", text_input("a" * 5000))
    with pytest.raises(InferenceServerException, match="speed"):
        server.client().infer("tiny", text_input("a"), parameters={"speed": "fast"})


def test_a_sequence_is_one_text_whose_clauses_sound_as_they_end(server):
    client, received = server.client(), queue.SimpleQueue()
    client.start_stream(lambda result, error: received.put(error or result))

    def spoken_bytes(inputs, **options):
        client.async_stream_infer(
            "tiny", inputs, sequence_id=7, enable_empty_final_response=True, **options
        )
        counts = []
        while not isinstance(result := received.get(timeout=PATIENCE), Exception):
            if result.as_numpy("AUDIO") is None:
                return counts
            counts.append(result.as_numpy("SPOKEN_BYTES").item())
        raise result

    assert spoken_bytes(text_input("ab"), sequence_start=True) == []
    assert spoken_bytes(text_input("c, a"))[-1] == 4
    with pytest.raises(InferenceServerException, match="UTF-8"):
        spoken_bytes([tensor("text_input", np.array([b"\xff"], dtype=object))])
    counts = spoken_bytes(text_input("b cab"), sequence_end=True)
    assert counts == sorted(counts) and set(counts) == {4, 7, 11}
    client.stop_stream()


def test_the_guides_example_runs(server, tmp_path):
    run_example("guides/speak.md", server, cwd=tmp_path)
    assert_says_the_text(server, (tmp_path / "speech.mp3").read_bytes())
