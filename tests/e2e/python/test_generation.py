import asyncio
import json
from array import array

import numpy as np
import PIL.Image
import pytest

import parley
from tests.support.folders import folder_in
from tests.support.sounds import ROOT, TRAIN

GREEDY = {"temperature": 0, "max_tokens": 12}
QUESTION = "What is the capital of France?"
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "get_weather", "parameters": CITY}}


def test_each_way_to_ask_gives_one_answer(engine):
    answer = engine.session(system="Be brief.").generate(QUESTION, **GREEDY)
    assert "Paris" in str(answer) and repr(answer).startswith(f"Answer({answer.text!r}")
    assert answer.usage.prompt_tokens > 10 and answer.finish_reason in ("stop", "length")

    pieces = engine.session(system="Be brief.").generate(QUESTION, stream=True, **GREEDY)
    assert "".join(pieces) == pieces.answer.text == answer.text
    assert list(pieces) == []

    session = engine.session("Be brief.")
    session.prefill(QUESTION[:8])
    session.prefill([QUESTION[8:]])
    assert session.decode(**GREEDY).text == answer.text
    messages = session.state().messages
    assert [each["content"] for each in messages] == ["Be brief.", QUESTION, answer.text]
    assert engine.session(messages=messages[:2]).decode(**GREEDY).text == answer.text
    assert engine.chat(messages[:2], **GREEDY).message == messages[2]
    assert "".join(engine.chat(messages[:2], stream=True, **GREEDY)) == answer.text


def test_checkpoints_clones_and_candidates(engine):
    session = engine.session()
    session.generate("Hello", **GREEDY)
    session.checkpoint("greeted")
    before, copy = session.state(), session.clone()
    answer = session.generate(
        "Name a fruit.", n=3, seed=1, max_tokens=8, temperature=1.5, logprobs=2
    )
    session.select(2)
    assert session.state().messages[-1]["content"] == answer.candidates[2].text != answer.text
    assert all(score.logprob <= score.likeliest[0][1] for score in answer.candidates[0].scores)
    assert len(answer.candidates[0].scores) == len(answer.candidates[0].tokens) > 0
    session.rewind("greeted")
    assert session.state() == copy.state() == before
    with pytest.raises(ValueError, match="never"):
        session.rewind("never")


def test_scores_and_plain_completions(engine):
    session = engine.session(chat_template=False)
    session.prefill(engine.tokenize("The capital of France is"))
    paris, rome = session.score([" Paris", " Rome"])
    assert rome < paris < 0
    assert (
        session.score([" Paris"]) == session.score([np.array(engine.tokenize(" Paris"))]) == [paris]
    )
    assert session.score(np.array(["1", "2"])) == session.score(["1", "2"])
    assert session.decode(stop=".", **GREEDY).finish_reason == "stop"


def test_constraints(engine):
    def ask(**constraint):
        return engine.session().generate(QUESTION, max_tokens=40, **constraint).text

    assert json.loads(ask(json_schema=CITY | {"additionalProperties": False})) == {"city": "Paris"}
    assert ask(choices=["Oslo", "Bern"]) in ("Oslo", "Bern")
    assert ask(regex=r"[0-9]{3}").isdigit()
    assert ask(grammar='start: "x" "y"') == "xy"


def test_a_tool_is_called_and_its_result_is_read(engine):
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]
    answer = engine.chat(messages, tools=[WEATHER], require_call=True, parallel_calls=False)
    [call] = answer.tool_calls
    assert (call.name, call.arguments, answer.text) == ("get_weather", {"city": "Paris"}, "")
    messages += [answer.message, {"role": "tool", "tool_call_id": call.id, "content": "Snow"}]
    usage = engine.chat(messages, tools=[WEATHER], **GREEDY).usage
    assert usage.prompt_tokens > usage.cached_tokens >= answer.usage.prompt_tokens - 16


@pytest.mark.parametrize(
    ("call", "error", "remedy"),
    [
        (lambda e: e.session().generate(b"Hi"), TypeError, "must be a str"),
        (lambda e: e.session().generate(np.zeros(9)), TypeError, "parley.Audio"),
        (lambda e: e.chat([{"content": [{"type": "image_url"}]}]), TypeError, "parley.Image"),
        (lambda e: e.session().generate(None), TypeError, "must be a str"),
        (lambda e: e.session().generate("Hi", temperature=-1), ValueError, "temperature"),
        (lambda e: e.session().generate("Hi", max_new_tokens=1), TypeError, "use max_tokens"),
        (lambda e: e.session().generate("Hi", regex="a", choices=["a"]), ValueError, "one of"),
        (lambda e: e.session().generate("Hi", n=2, stream=True), ValueError, "leave out n"),
        (lambda e: e.session().generate(parley.Image(b"")), ValueError, "text-only"),
        (lambda e: e.session(max_context=40).generate("Hi " * 99), ValueError, "40"),
        (lambda e: e.session().decode(), RuntimeError, "prefill first"),
        (lambda e: e.session().score("yes"), TypeError, "must be a list"),
        (lambda e: e.chat("Hi"), TypeError, "must be a list"),
        (lambda e: e.chat([{"role": "user"}], tools=[{}]), ValueError, r"tools\[0\]"),
    ],
)
def test_a_bad_call_names_the_cause(engine, call, error, remedy):
    with pytest.raises(error, match=remedy):
        call(engine)


def test_leaving_a_stream_ends_the_answer_and_cancelling_undoes_it(engine):
    endless = {"regex": "(la )+", "logit_bias": {2: -100}, "stream": True}
    session = engine.session()
    for piece in session.generate("Sing.", **endless):
        assert piece.startswith("l")
        break
    kept = session.state()
    assert kept.messages[-1]["content"].startswith("l") and kept.tokens < 4000
    pieces = session.generate("More.", **endless)
    next(pieces)
    session.cancel()
    with pytest.raises(RuntimeError, match="cancelled"):
        list(pieces)
    assert session.state() == kept and list(pieces) == []


def test_the_async_forms(engine):
    async def converse():
        session = engine.session()
        await session.checkpoint_async("start")
        await session.prefill_async(QUESTION)
        copy = await session.clone_async()
        streamed = "".join([piece async for piece in copy.decode(stream=True, **GREEDY)])
        answers = [await session.decode_async(**GREEDY)]
        await session.select_async(0)
        await session.rewind_async("start")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.generate_async("Sing.", logit_bias={2: -100}), 0.05)
        assert (await session.state_async()).messages == []
        assert (await session.score_async(["Paris"], prompt=QUESTION))[0] < 0
        answers.append(await session.generate_async(QUESTION, **GREEDY))
        answers.append(await engine.chat_async([{"role": "user", "content": QUESTION}], **GREEDY))
        return {streamed, *map(str, answers)}

    assert asyncio.run(converse()) == {engine.session().generate(QUESTION, **GREEDY).text}


def test_pictures_in_a_session_that_outlives_its_engine(tmp_path):
    engine = parley.Engine(folder_in("PARLEY_TEST_VLM"))
    PIL.Image.new("RGB", (64, 64), "red").save(tmp_path / "red.jpg")
    content = [parley.Image(tmp_path / "red.jpg"), "What colour is this?"]
    assert "red" in engine.chat([{"role": "user", "content": content}], **GREEDY).text.lower()
    session = engine.session()
    del engine
    content[0] = parley.Image(PIL.Image.new("RGB", (64, 64), "blue"))
    assert "blue" in session.generate(content, **GREEDY).text.lower()
    assert session.state().messages[0]["content"][0].file == content[0].file
    with pytest.raises(ValueError, match="leave out the audio"):
        session.generate(parley.Audio(array("f", [0] * 800), 8000))


def test_audio_in_a_session_is_heard():
    engine = parley.Engine(ROOT / "tests/llm/references/media/tiny-audio")

    def scores(samples, rate=16000):
        session = engine.session()
        session.prefill([parley.Audio(samples.astype("float32"), rate), "Who?"])
        return session.score(["a", "b"])

    assert scores(TRAIN[0]) == scores(TRAIN[0]) != scores(TRAIN[0][::-1].copy())
    assert scores(TRAIN[0]) != scores(TRAIN[0], 8000)
