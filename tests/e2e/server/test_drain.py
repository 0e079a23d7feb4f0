"""What SIGTERM does to the clients of each protocol. test_process.py has the deadline."""

import json

import openai
import pytest
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosed
from wyoming.asr import Transcript
from wyoming.event import read_event, write_event

from tests.e2e.server import rest
from tests.e2e.server.console.test_console_routes import END, open_stream, send, until_closed
from tests.e2e.server.harness import MODEL, PATIENCE, RATE, silence
from tests.e2e.server.language import CHAT, Session
from tests.e2e.server.openai_audio import wav
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.test_openai_realtime import only, pcm, session_of
from tests.e2e.server.test_wyoming import spoken, talk
from tests.e2e.server.wire import dial, fetch, open_sequences, vosk_socket, wait_until

NO_DEADLINE = ("--exit-timeout-secs", 10 * PATIENCE)


def stop(server, sequences=1):
    wait_until(lambda: open_sequences(server) == sequences)
    server.process.terminate()
    server.wait_for_log("stopping; waiting")
    assert fetch(server.http_address, "/v2/health/ready").status != 200


def test_the_delay_takes_new_work_while_it_is_not_ready(serve):
    with serve("--drain-delay-secs", 10 * PATIENCE) as server:
        server.process.terminate()
        server.wait_for_log("no longer ready")
        assert not server.client().is_server_ready()
        assert server.infer(silence(0.1)).text == ""
    # Leaving has sent a second signal, which ends the delay.


def test_a_rest_sequence_goes_on_and_new_work_is_refused_on_every_port(serve, speech, sample):
    with (
        serve("--vosk-port", 0, "--wyoming-port", 0, *NO_DEADLINE) as server,
        rest.connect(server) as client,
    ):
        client.infer(MODEL, rest.audio(speech[:RATE]), sequence_id=1, sequence_start=True)
        stop(server)
        with rest.refused(503, "shutting down"):
            client.infer(MODEL, rest.audio(speech[:RATE]))
        with client_of(server) as other, pytest.raises(openai.APIStatusError, match="503"):
            other.audio.transcriptions.create(model=MODEL, file=("a.wav", wav(speech)))
        with vosk_socket(server) as call, pytest.raises(ConnectionClosed, match="1013"):
            call.send(bytes(320))
            call.recv(PATIENCE)
        with open_stream(server, {}) as socket:
            assert until_closed(socket)[1] == 1013
        with session_of(server, proxy=None) as session:
            session.append(bytes(480))
            assert "shutting down" in session.next()["error"]["message"]
        assert "shutting down" in talk(server, spoken(bytes(320)))[0].data["text"]
        last = client.infer(MODEL, rest.audio(speech[RATE:]), sequence_id=1, sequence_end=True)
        assert last.as_numpy("TEXT").item().decode() == sample.text
        assert server.process.wait(PATIENCE) == 0


def test_calls_go_on_over_websockets_and_wyoming(serve, speech, sample):
    events = [each.event() for each in spoken(speech.tobytes())]
    with (
        serve("--wyoming-port", 0, *NO_DEADLINE) as server,
        dial(server.address_of("Wyoming")) as connection,
        connection.makefile("rwb") as wyoming,
    ):
        with open_stream(server, {}) as console, session_of(server, proxy=None) as realtime:
            realtime.update(turn_detection=None)
            realtime.until("updated")
            for event in events[:2]:
                write_event(event, wyoming)
            stop(server, 3)

            send(console, speech.tobytes(), END)
            assert until_closed(console)[0][-1]["result"]["text"] == sample.text
            for event in events[2:]:
                write_event(event, wyoming)
            assert Transcript.from_event(read_event(wyoming)).text == sample.text
            for _turn in range(2):
                realtime.send("input_audio_buffer.clear")
                realtime.append(pcm(speech))
                assert only(realtime.commit(), "completed")[0]["transcript"] == sample.text
        assert server.process.wait(PATIENCE) == 0


def test_an_answer_is_finished_and_a_resting_session_is_not_waited_for(serve, chat_dir):
    with serve("--model", f"{CHAT}={chat_dir}", "--threads", 1, *NO_DEADLINE) as server:
        resting = Session(server)
        resting.ask(op="status")
        request = {"model": CHAT, "prompt": "Once", "max_tokens": 60, "ignore_eos": True}
        connection = rest.send(server, "/v1/completions", request | {"stream": True})
        answer = connection.getresponse()
        server.process.terminate()
        *_, last, done, _ = answer.read().split(b"\n\n")
        connection.close()
        assert json.loads(last[6:])["choices"][0]["finish_reason"] == "length"
        assert done == b"data: [DONE]"
        assert server.process.wait(PATIENCE) == 0
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*shutting down"):
            resting.next()
