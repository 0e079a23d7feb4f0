"""A voice model of the real Vosk model and SmolLM2: the stock client, `talk`, and the example."""

import json
import subprocess

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import (
    MODEL,
    PATIENCE,
    RATE,
    eventually,
    inputs,
    pieces,
    silence,
    tensor,
)
from tests.e2e.server.language import BRIEF, CHAT, ENDLESS, Session

VOICE = "voice"
SYSTEM = "Answer in one sentence."
BRIEFLY = ("--system", SYSTEM, "--temperature", 0, "--max-tokens", BRIEF["max_tokens"])


@pytest.fixture(scope="module")
def shared(serve, chat_dir):
    flags = ["--model", f"{CHAT}={chat_dir}", "--voice", f"{VOICE}={MODEL},{CHAT}", "--threads", 1]
    flags += ["--model-control-mode", "explicit", "--max-streams", 4, "--exit-timeout-secs", 0]
    with serve(*flags) as running:
        yield running


@pytest.fixture
def server(shared):
    yield shared
    shared.close_clients()


@pytest.fixture(scope="module")
def turns(speech):
    """Two turns, each followed by a pause that ends it."""
    return [np.concatenate([part, silence(2.5)]) for part in (speech[: 2 * RATE], speech[-RATE:])]


def sampling(options):
    return tensor("sampling_parameters", np.array([[json.dumps(options)]], dtype=object))


def begin(server, options=BRIEF, sequence=1, model=VOICE):
    stream = server.stream(model)
    stream.ask([sampling(options)], sequence, start=True, parameters={"system": SYSTEM})
    return stream


def events(responses, *names):
    return [response for response in responses if response.result["event"] in names]


def answer_of(responses):
    return b"".join(response.outputs.get("text_output", b"") for response in responses).decode()


def say(stream, audio):
    chunks = pieces(audio, RATE // 5)
    for chunk in chunks:
        stream.send(chunk)
    return len(chunks)


def until(stream, event):
    responses = [stream.next()]
    while responses[-1].result["event"] != event:
        responses.append(stream.next())
    return responses


def answers_as_text(server, questions, options=BRIEF):
    session = Session(server, system=SYSTEM)
    return [session.ask(question, options).text for question in questions]


def test_each_turn_gets_the_answer_that_its_transcript_gets(server, turns):
    stream = begin(server)
    heard, answers = [], []
    for number, audio in enumerate([*turns, turns[0]]):
        responses = stream.until_finals(say(stream, audio))
        (question,), (done,) = events(responses, "heard"), events(responses, "done")
        assert any(response.text for response in events(responses, "partial"))
        assert done.final and done.result["turn"] == number
        assert done.result["text"] == answer_of(responses) != ""
        heard.append(question.text)
        answers.append(answer_of(responses))
    assert heard[0].startswith("the morning train") and heard[1].endswith("mountains")
    assert answers == answers_as_text(server, heard)


def test_speech_interrupts_and_the_history_keeps_what_was_sent(server, turns):
    stream = begin(server, ENDLESS | {"temperature": 0})
    say(stream, turns[1])
    responses = until(stream, "answer")
    stream.send([sampling(BRIEF)])
    say(stream, turns[0])
    responses += until(stream, "interrupted")
    sent, second = responses[-1].result["text"], until(stream, "done")
    assert sent == answer_of(responses)

    pieces_sent = len(events(responses, "answer"))
    first = {"temperature": 0, "max_tokens": pieces_sent, "ignore_eos": True}
    session = Session(server, system=SYSTEM)
    assert session.ask(events(responses, "heard")[0].text, first).text == sent
    again = session.ask(events(second, "heard")[0].text)
    assert again.text == answer_of(second)
    assert again.result["prompt_tokens"] == second[-1].result["prompt_tokens"]


def test_a_unary_call_takes_a_file_and_silence_gets_no_answer(server, sample):
    audio = [*inputs(sample.path.read_bytes()), sampling(BRIEF)]
    response = server.infer(audio, VOICE, parameters={"system": SYSTEM})
    assert response.text == sample.text
    assert [answer_of([response])] == answers_as_text(server, [sample.text])
    response = server.infer(silence(3), VOICE)
    assert (response.text, answer_of([response])) == ("", "")


def test_a_disconnect_during_an_answer_frees_the_slot(server, turns):
    for sequence in range(10, 15):
        stream = eventually(lambda sequence=sequence: begin(server, ENDLESS, sequence))
        stream.send(turns[1], sequence)
        until(stream, "answer")
        server.close_clients()


def test_a_voice_model_is_managed_like_any_other(server):
    client = server.client()
    config = client.get_model_config(VOICE).config
    assert config.model_transaction_policy.decoupled and config.HasField("sequence_batching")
    assert [output.name for output in config.output] == ["TEXT", "text_output", "RESULT"]
    client.unload_model(VOICE)
    assert not client.is_model_ready(VOICE)
    with pytest.raises(InferenceServerException, match="takes no config"):
        client.load_model(VOICE, config="{}")
    client.load_model(VOICE)
    rows = client.get_model_repository_index().models
    assert {row.name for row in rows if row.state == "READY"} == {CHAT, MODEL, VOICE}


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        (f"v={MODEL}", 2, "NAME=SPEECH,LLM"),
        (f"v={MODEL},absent", 1, "not a served model's name"),
        (f"v={MODEL},{MODEL}", 1, "is not a language model"),
        (f"{MODEL}={MODEL},{MODEL}", 1, "two models are named"),
    ],
)
def test_a_wrong_flag_stops_the_start(parley, model_dir, flag, status, message):
    flags = ["--grpc-port", 0, "--model", f"{MODEL}={model_dir}", "--voice", flag]
    assert message in parley("serve", *flags, status=status).stderr


def check_a_punctuated_turn(server, audio):
    stream = begin(server)
    chunks = say(stream, audio)
    stream.send([], end=True)
    responses = stream.until_finals(chunks + 1)
    (heard,) = events(responses, "heard")
    assert heard.text.startswith("The morning train")
    assert [answer_of(responses)] == answers_as_text(server, [heard.text])


def test_a_part_may_be_a_source_such_as_whisper(serve, whisper_dir, chat_dir, turns):
    voice = ("--voice", f"{VOICE}={whisper_dir},{chat_dir}")
    with serve("--model", f"{CHAT}={chat_dir}", *voice, "--threads", 1) as server:
        rows = server.client().get_model_repository_index().models
        assert {row.name for row in rows} == {VOICE, MODEL, CHAT, whisper_dir.name}
        check_a_punctuated_turn(server, turns[0])


def test_the_answer_is_to_the_text_of_a_second_pass(serve, whisper_dir, chat_dir, turns):
    voice = ("--voice", f"{VOICE}={MODEL},{CHAT}", "--second-pass", whisper_dir)
    with serve("--model", f"{CHAT}={chat_dir}", *voice, "--threads", 1) as server:
        check_a_punctuated_turn(server, turns[0])


def test_talk_answers_every_turn_of_a_file(parley, server, model_dir, chat_dir, turns, tmp_path):
    (tmp_path / "turns.raw").write_bytes(np.concatenate(turns).tobytes())
    talk = ("talk", tmp_path / "turns.raw", "--sample-rate", RATE, *BRIEFLY)
    lines = parley(*talk, "--server", server.address, "--format", "json").stdout.splitlines()
    heard = [event["text"] for event in map(json.loads, lines) if event["event"] == "heard"]
    assert len(heard) == 2
    local = parley(*talk, "--speech-model", model_dir, "--model", chat_dir, "--threads", 1)
    exchanges = zip(heard, answers_as_text(server, heard), strict=True)
    assert local.stdout == "".join(f"> {question}\n{answer}\n" for question, answer in exchanges)


def test_talk_answers_while_its_pipe_is_open(parley, server, turns):
    command = [parley, "talk", "--server", server.address, "--sample-rate", RATE, *BRIEFLY]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        process.stdin.write(turns[0].tobytes())
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"> the morning train")
        assert process.stdout.readline().strip()
        process.stdin.close()
        assert process.wait(PATIENCE) == 0


def test_talk_passes_on_the_warnings_of_the_recognizer(parley, server):
    faint = np.resize(np.array([1, -1], "<i2"), RATE).tobytes()
    done = parley("talk", "--server", server.address, "--sample-rate", RATE, stdin=faint)
    assert done.stdout == ""
    assert "32768" in done.stderr


def test_talk_names_what_is_wrong(parley, server):
    talk = ("talk", "--server", server.address)
    assert "name a voice model" in parley(*talk, "--model", CHAT, status=1).stderr
    assert "standard input" in parley(*talk, stdin=b"no audio" * 100, status=1).stderr
    assert "parley serve" in parley(*talk, "--speech-model", "x", status=2).stderr


def test_the_example_of_the_client(parley, server, turns):
    command = [parley.path.with_name("client_talk_example"), server.address]
    done = subprocess.run(command, input=turns[0].tobytes(), capture_output=True, check=True)
    question, answer = done.stdout.decode().removeprefix("> ").split("\n", 1)
    assert question.startswith("the morning train")
    assert [answer[:-1]] == answers_as_text(server, [question], BRIEF | {"max_tokens": 40})
