"""Vosk's WebSocket. The first tests replay what each of its stock clients sends and expects."""

import contextlib
import json
import random
import re
import struct

import numpy as np
import pytest
import vosk
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, InvalidStatus

from bench.word_errors import edit_distance
from tests.e2e.server.harness import MODEL, PATIENCE, RATE, pieces, silence
from tests.e2e.server.openai_audio import wav
from tests.e2e.server.wire import open_sequences, resampled, vosk_socket, wait_until, wav_file
from tests.support.docs import run_example

EOF = '{"eof" : 1}'
RESET = '{"reset" : 1}'


def config(**options):
    return json.dumps({"config": options})


def ask(socket, message):
    socket.send(message)
    return json.loads(socket.recv(PATIENCE))


def converse(socket, audio, size, end=(EOF,)):
    """One read for each send."""
    return [ask(socket, message) for message in [*pieces(audio, size), *end]]


def joined(replies):
    return " ".join(reply["text"] for reply in replies if reply.get("text"))


def closing(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(PATIENCE)
    return closed.value.rcvd


@pytest.fixture(scope="module")
def telephone(speech):
    return resampled(speech, 8000)


@pytest.fixture(scope="module")
def telephone_text(shared_server, telephone, sample):
    """What gRPC gives for it."""
    text = shared_server.infer(telephone, parameters={"sample_rate": 8000}).text
    assert edit_distance(text.split(), sample.text.split()) <= len(text.split()) // 4
    return text


def test_python_script(server, speech, sample):
    with vosk_socket(server) as socket:
        socket.send('{ "config" : { "sample_rate" : 16000 } }')
        replies = converse(socket, speech.tobytes(), 6400)
        assert closing(socket).code == 1000
    assert joined(replies) == sample.text
    assert all(set(reply) == {"partial"} for reply in replies if "text" not in reply)
    assert any(reply.get("partial") for reply in replies)
    words = [word for reply in replies for word in reply.get("result", [])]
    assert " ".join(word["word"] for word in words) == sample.text
    assert all(0 <= word["conf"] <= 1 and word["start"] < word["end"] for word in words)


def test_python_script_with_alternatives(server, speech, sample):
    noisy = speech // 2 + np.random.default_rng(1).normal(0, speech.std() / 4, len(speech))
    with vosk_socket(server) as socket:
        socket.send(config(sample_rate=RATE, max_alternatives=20))
        last = converse(socket, noisy.astype(np.int16).tobytes(), 6400)[-1]
    assert set(last) == {"alternatives"} and 1 < len(last["alternatives"]) <= 20
    best = last["alternatives"][0]
    assert len(set(best["text"].split()) & set(sample.text.split())) > 5
    assert set(best["result"][0]) == {"end", "start", "word"}
    scores = [alternative["confidence"] for alternative in last["alternatives"]]
    assert scores == sorted(scores, reverse=True)


def test_python_script_with_phrases(server, speech, sample):
    phrase = " ".join(sample.text.split()[1:3])
    with vosk_socket(server) as socket:
        options = {"phrase_list": [phrase, "[unk]"], "sample_rate": RATE, "words": 0}
        socket.send(json.dumps({"config": options}, indent=4))
        replies = converse(socket, speech.tobytes(), 6400)
    assert phrase in joined(replies)
    assert set(joined(replies).split()) <= {*phrase.split(), "[unk]"}
    assert not any("result" in reply for reply in replies)


def test_java(server, speech, sample):
    with vosk_socket(server) as socket:
        socket.send('{"config":{"sample_rate":16000}}')
        assert joined(converse(socket, speech.tobytes(), 1024)) == sample.text


@pytest.mark.parametrize("client", ["go", "c#", "php"])
def test_clients_that_send_a_file_with_its_header(server, speech, sample, client):
    file = wav_file(speech, RATE)
    if client == "go":
        file += bytes(-len(file) % 8000)
    if client == "php":  # 58 bytes, as in Vosk's own test file
        file = file[:36] + b"fact" + struct.pack("<I", 6) + bytes(6) + file[36:]
    with vosk_socket(server) as socket:
        replies = []
        for message in [*pieces(file, 8000), EOF]:
            socket.send(message)
            replies.append(socket.recv(PATIENCE)[: 4096 if client == "c#" else None])
    assert json.loads(replies[-1])["text"] == sample.text


def test_node(server, speech, sample):
    messages = [*pieces(wav_file(speech, RATE), 65536), EOF]
    with vosk_socket(server) as socket:
        for message in messages:
            socket.send(message)
        replies = [json.loads(reply) for reply in socket]
    assert len(replies) == len(messages) and joined(replies) == sample.text


def test_browser_worklet(server, telephone, telephone_text):
    with vosk_socket(server, origin=f"http://{server.address_of('Vosk')}") as socket:
        audio = np.concatenate([telephone, silence(1.5)]).tobytes()
        assert joined(converse(socket, audio, 8192, end=())) == telephone_text
        socket.send(EOF)
    wait_until(lambda: open_sequences(server) == 0)


def test_asterisk_eagi(server, telephone, telephone_text):
    with vosk_socket(server) as socket:
        socket.send('{ "config" : { "sample_rate" : 8000 } }')
        audio = np.concatenate([telephone, silence(1.5)]).tobytes()
        finals = [reply for reply in converse(socket, audio, 8000, end=()) if "result" in reply]
    assert joined(finals) == telephone_text
    wait_until(lambda: open_sequences(server) == 0)


def test_asterisk_speech_module(server, telephone, telephone_text):
    with vosk_socket(server, subprotocols=["ws"]) as socket:
        for piece in pieces(np.concatenate([telephone, silence(1.5)]).tobytes(), 3200):
            socket.send(piece)
        turn = next(text for reply in socket if (text := json.loads(reply).get("text")))
        socket.send(EOF)
    assert turn == telephone_text
    wait_until(lambda: open_sequences(server) == 0)


def test_freeswitch(server, telephone):
    audio = np.concatenate([silence(0.5), telephone, silence(1.5)])
    text = server.infer(audio, parameters={"sample_rate": 8000}).text
    messages = pieces(audio.tobytes(), 3200)
    with vosk_socket(server) as socket:
        for message in messages:
            socket.send(message)
        kept = [reply for _ in messages if '""' not in (reply := socket.recv(PATIENCE))]
    assert [json.loads(reply)["text"] for reply in kept if '"partial"' not in reply] == [text]


def test_jigasi(server, speech, sample):
    messages = [*pieces(resampled(speech, 48000).tobytes(), 32768), EOF]
    with vosk_socket(server) as socket:
        socket.send('{"config" : {"sample_rate" : 48000.0 }}')
        for message in messages:
            socket.send(message)
        finals = [reply for text in socket if "partial" not in (reply := json.loads(text))]
    assert all("text" in final for final in finals) and joined(finals) == sample.text


@pytest.mark.parametrize("alternatives", [0, 1])
def test_replies_are_laid_out_as_vosk_s_own(server, model_dir, speech, alternatives):
    vosk.SetLogLevel(-1)
    peer = vosk.KaldiRecognizer(vosk.Model(str(model_dir)), RATE)
    peer.SetWords(True)
    peer.SetMaxAlternatives(alternatives)
    peer.AcceptWaveform(speech.tobytes())
    expected = [peer.PartialResult(), peer.FinalResult()]
    with vosk_socket(server) as socket:
        for message in [
            config(sample_rate="16000", max_alternatives=alternatives),
            speech.tobytes(),
            EOF,
        ]:
            socket.send(message)
        got = list(socket)

    def layout(reply):
        return re.sub(r'(?<=: )(-?\d+\.\d{6}|"[^"]*")', "_", reply)

    assert list(map(layout, got)) == list(map(layout, expected))


def test_reset_returns_the_words_and_the_clock_runs_on(server, speech, sample):
    with vosk_socket(server, "/any/path?sample_rate=16000") as socket:
        first = converse(socket, speech.tobytes(), 3201, end=[RESET])[-1]
        assert ask(socket, '{"reset":1}') == {"text": ""}
        assert ask(socket, b"") == {"partial": ""}
        second = converse(socket, speech.tobytes(), 6400, end=['{"eof":1}'])[-1]
    assert first["text"] == second["text"] == sample.text
    shift = second["result"][1]["start"] - first["result"][1]["start"]
    assert shift == pytest.approx(len(speech) / RATE, abs=0.1)


def test_utterances_that_one_message_closes_come_as_one(server, speech, sample):
    with vosk_socket(server) as socket:
        reply = ask(socket, wav_file(np.concatenate([speech, silence(2)] * 2), RATE))
        assert ask(socket, EOF) == {"text": ""}
    assert reply["text"] == f"{sample.text} {sample.text}"


def test_naming_a_model_again_loses_no_words(server, speech, sample):
    with vosk_socket(server) as socket:
        socket.send(config(sample_rate=RATE))
        converse(socket, speech.tobytes(), 32000, end=())
        socket.send(config(model=MODEL, words=False, phrase_list=["yes"] * 1000))
        assert ask(socket, b"") == {"text": sample.text}


@pytest.mark.parametrize("with_header", [False, True])
def test_later_configs_apply_and_the_clock_runs_on(server, speech, sample, with_header):
    audio = speech.tobytes()
    phrase = " ".join(sample.text.split()[1:3])
    with vosk_socket(server, "/" if with_header else "/?sample_rate=16000") as socket:
        first = converse(socket, wav_file(speech, RATE) if with_header else audio, 32000, [RESET])
        ask(socket, audio[:1])
        socket.send(config(phrase_list=[phrase, "[unk]"]))
        second = converse(socket, audio[1:], 32000, [RESET])
        socket.send(config(phrase_list=[], max_alternatives=2))
        third = converse(socket, audio, 32000, [RESET])[-1]["alternatives"][0]
    assert joined(first) == third["text"] == sample.text
    assert phrase in joined(second) and set(joined(second).split()) <= {*phrase.split(), "[unk]"}
    shift = third["result"][1]["start"] - first[-1]["result"][1]["start"]
    assert shift == pytest.approx(2 * len(speech) / RATE, abs=0.1)


def test_a_later_sample_rate_applies(server, telephone, speech, sample):
    with vosk_socket(server) as socket:
        converse(socket, telephone.tobytes(), 32000, [RESET])
        socket.send(config(sample_rate=RATE))
        assert joined(converse(socket, speech.tobytes(), 32000)) == sample.text


def test_a_config_that_changes_nothing_cuts_no_word(server, speech, sample):
    with vosk_socket(server) as socket:
        for piece in pieces(speech.tobytes(), 6400):
            socket.send(config(sample_rate=RATE, max_alternatives=0, phrase_list=[]))
            assert "partial" in ask(socket, piece)
        socket.send(config(words=False))
        assert ask(socket, EOF) == {"text": sample.text}


def test_a_config_that_cannot_apply_says_why(server):
    with vosk_socket(server) as socket:
        ask(socket, wav(silence(0.1), subtype="FLOAT"))
        socket.send(config(max_alternatives=2))
        assert "send it first" in closing(socket).reason


def test_eof_alone_gets_an_empty_final(server):
    with vosk_socket(server) as socket:
        assert ask(socket, EOF) == {"text": ""}
        with pytest.raises(ConnectionClosedOK):
            socket.recv(PATIENCE)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("eof", "not valid JSON"),
        ("[]", "must be an object"),
        ('{"stop": 1}', "config, eof or reset"),
        ('{"config":' * 200, "nests deeper"),
        (config(sample_rate="fast"), "sample_rate"),
        (config(sample_rate=5), "sample_rate"),
        (config(max_alternatives=1000), "alternatives"),
        (config(max_alternatives=101), 'is "101", but must be a whole number from 0 to 100'),
        (config(phrase_list="yes"), "list of strings"),
        (config(phrase_list=["yes xqzzy"]), "xqzzy"),
        (config(model="é" * 200), "no speech model"),
        (config(model="/etc"), f'use "{MODEL}"'),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_message_closes_with_its_cause(server, message, cause):
    with vosk_socket(server) as socket:
        socket.send(message)
        with contextlib.suppress(ConnectionClosed):
            socket.send(bytes(320))
        close = closing(socket)
    assert close.code == 1008 and cause in close.reason


def test_a_path_loads_no_model(server, model_dir, tmp_path):
    (tmp_path / "other").symlink_to(model_dir)
    with vosk_socket(server) as socket:
        socket.send(config(model=str(tmp_path / "other")))
        socket.send(b"")
        assert "no speech model" in closing(socket).reason
    with pytest.raises(InvalidStatus, match="400"):
        vosk_socket(server, "/?sample_rate=x")


def test_the_words_do_not_depend_on_the_sizes_of_messages(server, speech, sample):
    draw = random.Random(7)
    audio = speech.tobytes()
    cuts = sorted(draw.randrange(len(audio)) for _ in range(200))
    with vosk_socket(server, "/?sample_rate=16000") as socket:
        for start, end in zip([0, *cuts], [*cuts, len(audio)], strict=True):
            middle = draw.randint(start, end)
            socket.send([audio[start:middle], audio[middle:end]])  # in two frames
        socket.send(EOF)
        replies = list(map(json.loads, socket))
    assert len(replies) == len(cuts) + 2 and joined(replies) == sample.text


def test_the_example_in_the_docs(server, sample):
    assert sample.text in run_example("reference/vosk.md", server)
