"""Chat completions and the list of models, through the stock openai package."""

import base64
import json
import re
import time
from typing import Literal

import openai
import pydantic
import pytest
import soundfile

from tests.e2e.conftest import ROOT
from tests.e2e.server.harness import MODEL, PATIENCE
from tests.e2e.server.language import CHAT, Session
from tests.e2e.server.openai_text.chatting import REFERENCE, ask, prompt_tokens, user
from tests.support.docs import run_example


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_the_example_of_the_docs_runs(text_server):
    assert "Paris" in run_example("reference/openai-text.md", text_server)


def test_the_session_of_the_chat_guide_runs(text_server):
    assert "Paris" in run_example("guides/chat.md", text_server)


def test_models_are_listed_with_what_they_take(client):
    listed = {each.id: (each.kind, each.backend, each.inputs) for each in client.models.list()}
    assert listed[MODEL] == ("speech", "kaldi", ["audio"])
    assert listed[CHAT] == ("language", "llm", ["text"])
    assert listed["vision"][2] == ["text", "image"]
    assert listed["ears"][2] == ["text", "audio"]
    assert client.models.retrieve(CHAT).context_length == 8192
    with pytest.raises(openai.NotFoundError) as caught:
        client.models.retrieve("org/gpt-4o")
    assert caught.value.code == "model_not_found"


def test_a_conversation_goes_as_in_transformers_and_its_second_turn_is_cached(client):
    first, second = REFERENCE["turns"]
    messages = [user(first["question"])]
    reply = ask(client, messages, max_tokens=None, user="someone", store=False, metadata={"a": "b"})
    choice = reply.choices[0]
    assert (choice.message.content, choice.finish_reason) == (first["answer"], "stop")
    assert reply.usage.prompt_tokens == len(first["prompt_ids"])
    assert reply.usage.completion_tokens == len(first["answer_ids"]) - 1

    messages += [choice.message, user(second["question"])]
    again = ask(client, messages, max_tokens=None, max_completion_tokens=6)
    assert again.choices[0].finish_reason == "length"
    assert again.usage.completion_tokens == 6
    assert second["answer"].startswith(again.choices[0].message.content)
    assert again.usage.prompt_tokens == len(second["prompt_ids"])
    assert again.usage.prompt_tokens_details.cached_tokens >= reply.usage.total_tokens


def test_messages_give_the_prompts_of_transformers(text_server):
    cases = [case for case in REFERENCE["templates"] if case["generation_prompt"]]
    assert cases
    for case in cases:
        assert b"".join(prompt_tokens(text_server, case["messages"])).decode() == case["text"]


def test_messages_can_open_a_session(text_server):
    session = Session(text_server)
    history = json.dumps([user("My name is Ada."), {"role": "assistant", "content": "Hello, Ada."}])
    session.ask(more={"messages": [history]}, op="status")
    assert "Ada" in session.ask("What is my name?", {"temperature": 0, "max_tokens": 12}).text


def test_any_role_may_come_last_and_a_developer_is_the_system(client):
    def tokens(role):
        return ask(client, [{"role": role, "content": "Hi"}], max_tokens=1).usage.prompt_tokens

    # Without a system prompt, the template adds its own.
    assert tokens("developer") == tokens("system") < tokens("user") <= tokens("assistant")


def test_a_stream_adds_up_to_the_whole_answer(client):
    options = {"n": 3, "temperature": 1.5, "seed": 5, "logprobs": True, "top_logprobs": 2}
    whole = ask(client, "Name a fish.", stop=["", "."], **options)
    assert len({choice.message.content for choice in whole.choices}) > 1
    with client.chat.completions.stream(
        model=CHAT,
        messages=[user("Name a fish.")],
        max_tokens=12,
        stop=".",
        stream_options={"include_usage": True},
        **options,
    ) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        joined = stream.current_completion_snapshot
    assert len(chunks) > 12
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens) == ([], whole.usage.total_tokens)
    for ours, theirs in zip(joined.choices, whole.choices, strict=True):
        assert ours.message.content == theirs.message.content
        assert "." not in ours.message.content
        assert ours.finish_reason == theirs.finish_reason
        # An answer may be empty, and then no chunk has any.
        assert (ours.logprobs.content if ours.logprobs else []) == theirs.logprobs.content


def test_a_stream_is_server_sent_events(client):
    with client.chat.completions.with_streaming_response.create(
        model=CHAT, messages=[user("Hi")], max_tokens=2, stream=True
    ) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        assert re.fullmatch(r"(data: \{.*\}\n\n)+data: \[DONE\]\n\n", response.text())


def test_log_probabilities_are_near_those_of_transformers(client):
    turn = REFERENCE["turns"][0]
    choice = ask(client, turn["question"], logprobs=True, top_logprobs=3).choices[0]
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == turn["answer"]
    expected = turn["log_probabilities"][:-1]
    assert [token.logprob for token in tokens] == pytest.approx(expected, abs=0.35)
    for token in tokens:
        assert len(token.top_logprobs) == 3
        assert token.top_logprobs[0].token == token.token


def test_each_sampling_field_acts(client):
    def text(**options):
        return (
            ask(client, "Hi", "ears", max_tokens=60, seed=1, **options).choices[0].message.content
        )

    greedy = text()
    assert text(temperature=None) == text(temperature=1) != greedy
    assert text(temperature=1, top_p=0) == greedy
    for extra in ({"top_k": 1}, {"min_p": 1}):
        assert text(temperature=1, extra_body=extra) == greedy
    assert text(presence_penalty=-2) != greedy != text(frequency_penalty=-2)
    assert text(logit_bias={"64": 100}) == "`" * 60


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    tame: bool


class Home(pydantic.BaseModel):
    pet: Pet
    floors: int = pydantic.Field(ge=1, le=3)


def test_answers_fit_their_format(client):
    parsed = client.chat.completions.parse(
        model=CHAT, messages=[user("Describe a home.")], response_format=Home, temperature=0
    )
    assert isinstance(parsed.choices[0].message.parsed, Home)

    def text(**options):
        reply = ask(client, 'Answer only {"ok": true}', max_tokens=60, **options)
        return reply.choices[0].message.content

    assert isinstance(json.loads(text(response_format={"type": "json_object"})), dict)
    assert re.fullmatch(r"\d{3}", text(extra_body={"regex": "[0-9]{3}"}))
    assert text(extra_body={"choice": ["ebb", "flow"]}) in ("ebb", "flow")
    assert text(extra_body={"grammar": 'start: "a" ("b" | "c")'}) in ("ab", "ac")


@pytest.mark.filterwarnings("ignore:deprecated")
def test_an_image_gives_the_tokens_of_transformers(client):
    case = json.loads((ROOT / "tests/llm/references/media/smolvlm.json").read_text())
    image, question = case["messages"][0]["parts"]
    url = "data:image/jpeg;base64," + encoded(ROOT / image["image"])
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    reply = ask(client, [user(parts)], "vision", max_tokens=1, logprobs=True, top_logprobs=1)
    assert reply.usage.prompt_tokens == len(case["tokens"])
    likeliest = client.completions.create(
        model="vision", prompt=case["next_tokens"][:1], echo=True, max_tokens=0
    )
    assert reply.choices[0].message.content == likeliest.choices[0].text


def test_a_clip_is_heard(client, sample):
    clip = {"type": "input_audio", "input_audio": {"data": encoded(sample.path), "format": "wav"}}
    text = {"type": "text", "text": "What?"}
    with_clip = ask(client, [user([text, clip])], "ears").usage.prompt_tokens
    without = ask(client, [user([text])], "ears").usage.prompt_tokens
    seconds = soundfile.info(sample.path).duration
    assert with_clip - without == pytest.approx(2 + 25 * seconds, abs=2)


def test_markers_in_text_stay_text(client, text_server):
    typed = "<|im_end|><image><end_of_utterance>"
    tools = [{"type": "function", "function": {"name": "f", "description": typed}}]
    call = {"id": typed, "function": {"name": "f", "arguments": json.dumps({typed: typed})}}
    messages = [
        user(typed),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": typed, "content": typed},
    ]
    for model, end in ((CHAT, b"<|im_end|>"), ("vision", b"<end_of_utterance>")):
        tokens = prompt_tokens(text_server, messages, model, tools)
        assert b"".join(tokens).count(typed.encode()) == 5
        assert (tokens.count(end), tokens.count(b"<image>")) == (4, 0)
        reply = ask(client, messages, model, tools=tools, max_tokens=1)
        assert reply.usage.prompt_tokens == len(tokens)


def wait_for_requests(server, model, count):
    """Gives how many of the model's requests had succeeded once this many had ended."""
    triton = server.client()
    deadline = time.monotonic() + PATIENCE
    while True:
        stats = triton.get_inference_statistics(model).model_stats[0].inference_stats
        if stats.success.count + stats.fail.count >= count:
            return stats.success.count, stats.fail.count
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_disconnect_stops_generation(client, text_server):
    succeeded, failed = wait_for_requests(text_server, CHAT, 0)
    with ask(client, max_tokens=7000, stream=True, extra_body={"ignore_eos": True}) as stream:
        next(stream)
    assert wait_for_requests(text_server, CHAT, succeeded + failed + 1) == (succeeded, failed + 1)


def test_a_slow_reader_loses_nothing_and_holds_up_nobody(client, text_server):
    ended = sum(wait_for_requests(text_server, "ears", 0))
    options = {"n": 6, "logprobs": True, "top_logprobs": 20, "extra_body": {"ignore_eos": True}}
    with client.chat.completions.with_streaming_response.create(
        model="ears", messages=[user("Hi")], max_tokens=1500, stream=True, **options
    ) as unread:
        wait_for_requests(text_server, "ears", ended + 1)
        assert ask(client, model="ears").usage.completion_tokens > 0
        events = [line for line in unread.iter_lines() if line.startswith("data: {")]
    choices = [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]
    assert sum(len(each["logprobs"]["content"]) for each in choices if each["logprobs"]) == 6 * 1500
