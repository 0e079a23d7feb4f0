"""Speech and language models over REST."""

import base64
import json

import pytest
import tritonclient.http as triton

from tests.e2e.server.harness import MODEL, RATE, new_token, pieces
from tests.e2e.server.language import BRIEF, CHAT, ENDLESS, QUESTION, complete
from tests.e2e.server.rest import (
    JSON_LENGTH,
    Answer,
    Metrics,
    audio,
    connect,
    refused,
    send,
    wait_until,
)
from tests.support.docs import run_example

PROMPT = "The capital of France is"
GENERATE = f"/v2/models/{CHAT}/generate"


def test_the_example_of_the_manual(server, sample):
    assert run_example("reference/rest.md", server).strip() == sample.text


@pytest.mark.parametrize("binary", [True, False])
def test_a_stream_of_calls(server, speech, sample, binary):
    chunks = pieces(speech, RATE // 2)
    with connect(server) as client:
        texts = [
            client.infer(
                MODEL,
                audio(chunk, binary),
                outputs=[triton.InferRequestedOutput("TEXT", binary_data=False)],
                sequence_id="rest",
                sequence_start=i == 0,
                sequence_end=i == len(chunks) - 1,
            )
            .as_numpy("TEXT")
            .item()
            for i, chunk in enumerate(chunks)
        ]
    assert texts[-2]
    assert texts[-1] == sample.text


def test_a_malformed_start_leaves_no_sequence(server, speech):
    token = new_token()
    with connect(server) as client:
        client.infer(
            MODEL, audio(speech[:100]), sequence_id=41, sequence_start=True, headers=dict(token)
        )
        body = {"inputs": [3], "parameters": {"sequence_id": 41, "sequence_start": True}}
        assert "an object" in Answer(server, f"/v2/models/{MODEL}/infer", body, token).error()
        with refused(400, "first request was refused"):
            client.infer(MODEL, audio(speech[:100]), sequence_id=41, headers=token)


def test_a_file_as_the_whole_body(server, sample):
    answer = Answer(server, f"/v2/models/{MODEL}/infer", sample.path.read_bytes(), {JSON_LENGTH: 0})
    assert "RAW_LATTICE" in [output["name"] for output in answer.json["outputs"]]
    assert sample.text.encode() in answer.body


def test_speech_in_plain_json(server, sample):
    body = {"AUDIO": {"b64": base64.b64encode(sample.path.read_bytes()).decode()}}
    answer = Answer(server, f"/v2/models/{MODEL}/generate", body).json
    assert set(answer) == {"model_name", "model_version", "TEXT", "CTM", "RESULT"}
    assert answer["TEXT"] == sample.text
    word = sample.text.split()[1]
    answer = Answer(server, f"/v2/models/{MODEL}/generate", body | {"phrases": [word]}).json
    assert set(answer["TEXT"].split()) == {word}
    body = {"outputs": [{"name": "RAW_LATTICE"}]}
    assert "binary_data" in Answer(server, f"/v2/models/{MODEL}/infer", body).error()


def test_generate_as_vllms_clients_call_it(chat_server):
    expected = complete(chat_server, PROMPT, BRIEF).text
    assert "Paris" in expected
    for more in (
        {"parameters": {"stream": False, **BRIEF}},
        {"stream": False, "stop": [], "seed": 2**64 - 1, "top_p": 1.0, "regex": None, **BRIEF},
        {"sampling_parameters": json.dumps(BRIEF)},
        {"sampling_parameters": BRIEF},
    ):
        answer = Answer(chat_server, GENERATE, {"text_input": PROMPT} | more).json
        assert answer["text_output"] == expected
        assert json.loads(answer["RESULT"])["warnings"] == []

    body = {"text_input": PROMPT, "parameters": {"stream": True, **BRIEF}}
    events = Answer(chat_server, f"{GENERATE}_stream", body).events
    assert len(events) > 2
    assert PROMPT + "".join(event["text_output"] for event in events) == expected
    assert events[-1]["finish_reason"] == "length"

    body = json.dumps({"text_input": PROMPT, "stop": ["Paris"], **BRIEF}, indent=2).encode()
    assert Answer(chat_server, GENERATE, body).json["text_output"] == expected.split("Paris")[0]


def test_a_session_of_generate_calls(chat_server):
    turn = {"text_input": QUESTION, "sequence_id": "talk", **BRIEF}
    token = new_token()
    first, second = (
        json.loads(Answer(chat_server, GENERATE, turn | {flag: True}, token).json["RESULT"])
        for flag in ("sequence_start", "sequence_end")
    )
    assert second["cached_tokens"] >= first["prompt_tokens"]


def test_an_error_before_the_first_event_has_its_status(chat_server):
    body = {"text_input": PROMPT, "stream": True, "temperature": "hot"}
    assert "temperature" in Answer(chat_server, f"{GENERATE}_stream", body).error()


def test_a_disconnect_stops_the_answer(chat_server):
    def cancelled():
        return Metrics(chat_server).get("nv_inference_request_failure", CHAT, reason="CANCELED")

    before = cancelled()
    body = {"text_input": PROMPT, "stream": True, **ENDLESS}
    connection = send(chat_server, f"{GENERATE}_stream", body)
    with connection.getresponse() as response:
        assert response.readline().startswith(b"data: ")
    connection.close()
    wait_until(lambda: cancelled() == before + 1)
