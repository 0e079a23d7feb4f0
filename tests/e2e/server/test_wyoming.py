"""Wyoming, with the package that Home Assistant uses."""

import asyncio
import io
import json

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event, read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong

from tests.e2e.server.harness import MODEL, PATIENCE, RATE, pieces
from tests.e2e.server.wire import dial, exchange, open_sequences, resampled, wait_until
from tests.support.docs import run_example


def talk(server, events, replies=1):
    async def run():
        async with AsyncClient.from_uri(f"tcp://{server.address_of('Wyoming')}") as client:
            for event in events:
                await client.write_event(event if isinstance(event, Event) else event.event())
            return [await client.read_event() for _ in range(replies)]

    return asyncio.run(asyncio.wait_for(run(), PATIENCE))


def spoken(audio, rate=RATE, width=2, channels=1):
    chunks = [AudioChunk(rate, width, channels, piece) for piece in pieces(audio, 2048)]
    return [AudioStart(rate, width, channels), *chunks, AudioStop()]


def test_home_assistant_finds_the_model_and_gets_the_words(server, speech, sample):
    (program,) = Info.from_event(talk(server, [Describe()])[0]).asr
    assert program.installed
    assert [(model.name, model.languages) for model in program.models] == [(MODEL, ["en", "en-US"])]
    (reply,) = talk(server, [Transcribe(language="en"), *spoken(speech.tobytes())])
    assert Transcript.from_event(reply).text == sample.text


def test_one_connection_takes_many_recordings_in_any_format(server, speech, sample):
    wide = np.repeat(resampled(speech, 44100).astype(np.int32) << 16, 2).tobytes()
    events = [Transcribe(name=MODEL, transcript_names=["x" * 100] * 300), Event("other")]
    events += [*spoken(wide, 44100, 4, 2), Ping("a\n"), AudioStop(), *spoken(speech.tobytes())]
    first, pong, empty, last = talk(server, events, 4)
    assert Pong.from_event(pong).text == "a\n"
    texts = [Transcript.from_event(event).text for event in (first, empty, last)]
    assert texts == [sample.text, "", sample.text]


def test_a_new_recording_drops_an_unfinished_one(server, speech, sample):
    unfinished = spoken(resampled(speech, 8000).tobytes(), 8000)[:-1]
    (reply,) = talk(server, [*unfinished, *spoken(speech.tobytes())])
    assert Transcript.from_event(reply).text == sample.text
    wait_until(lambda: open_sequences(server) == 0)


def test_whisper_tells_its_languages(serve, whisper_dir, speech, sample):
    flags = ["--model", f"whisper={whisper_dir}", "--default-speech-model", "whisper"]
    with serve(*flags, "--wyoming-port", 0, "--wyoming-language", "en-GB") as server:
        kaldi, whisper = Info.from_event(talk(server, [Describe()])[0]).asr[0].models
        assert kaldi.languages == ["en", "en-US", "en-GB"] and {"de", "en", "ja"} <= set(
            whisper.languages
        )
        events = [Transcribe(language="en"), *spoken(speech.tobytes())]
        transcript = Transcript.from_event(talk(server, events)[0])
    assert transcript.language == "en" and transcript.text[0].isupper()
    assert sample.text.split()[2] in transcript.text.lower()


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([Transcribe(name="other"), AudioStop()], f'use "{MODEL}"'),
        ([AudioChunk(RATE, 9, 1, b"x")], "width"),
        ([AudioChunk(5, 2, 1, b"xx"), AudioStop()], "5 Hz"),
        ([AudioChunk(RATE, 2, 1, b"xx"), AudioChunk(8000, 2, 1, b"xx")], "audio-stop first"),
        (
            [AudioChunk(RATE, 2, 1, b"xx"), Transcribe(language="de"), AudioStop()],
            "transcribe first",
        ),
    ],
)
def test_a_wrong_event_gets_an_error_and_the_end(server, events, cause):
    error, end = talk(server, events, 2)
    assert cause in Error.from_event(error).text and end is None


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"POST / HTTP/1.1\r\n", "not valid JSON"),
        (b"{}\n", "no type"),
        (b" " * 70_000, "more than 65536 bytes"),
        (b'{"type":"ping","payload_length":99999999999}\n', "payload_length"),
        (b'{"type":"ping","data_length":-1}\n', "data_length"),
        (b'{"type":"ping","data_length":2}\n[]', "must be an object"),
    ],
    ids=range(6),
)
def test_malformed_bytes_get_an_error_and_the_end(server, sent, cause):
    error = read_event(io.BytesIO(exchange(server.address_of("Wyoming"), sent)))
    assert cause in Error.from_event(error).text


def test_a_disconnect_frees_the_stream(server):
    head = {"type": "audio-chunk", "data": {"rate": RATE, "width": 2, "channels": 1}}
    with dial(server.address_of("Wyoming")) as connection:
        connection.sendall(json.dumps(head | {"payload_length": 2}).encode() + b"\n\0\0")
        wait_until(lambda: open_sequences(server) == 1)
    wait_until(lambda: open_sequences(server) == 0)


def test_the_example_in_the_docs(server, sample):
    assert run_example("reference/wyoming.md", server).strip() == sample.text
