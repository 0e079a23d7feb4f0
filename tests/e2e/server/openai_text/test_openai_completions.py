"""Plain completions, through the stock openai package."""

import json

import openai
import pytest

from tests.e2e.server.harness import Server
from tests.e2e.server.language import CHAT
from tests.e2e.server.openai_text.chatting import REFERENCE, TINY

PROMPT = "The capital of France is"

# The package marks plain completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


def complete(client, prompt=PROMPT, model=CHAT, **options):
    return client.completions.create(model=model, prompt=prompt, **{"temperature": 0} | options)


def streamed(client, **options):
    """The package's types lack the null finish_reason that OpenAI streams, so this reads JSON."""
    create = client.completions.with_streaming_response.create
    with create(model=CHAT, temperature=0, stream=True, **options) as response:
        *events, last = [line.removeprefix("data: ") for line in response.iter_lines() if line]
    assert last == "[DONE]"
    return [json.loads(event) for event in events]


def test_a_prompt_goes_on_for_sixteen_tokens(client):
    reply = complete(client, extra_body={"ignore_eos": True})
    assert reply.choices[0].text.startswith(" Paris")
    assert reply.choices[0].finish_reason == "length"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (5, 16)
    choice = complete(client, echo=True, stop=".", max_tokens=None).choices[0]
    assert (choice.text, choice.finish_reason) == (PROMPT + " Paris", "stop")


def test_prompts_keep_their_order_whole_and_streamed(client):
    prompts = [f"{number}, {number + 1}," for number in range(11)]
    options = {"prompt": prompts, "n": 2, "echo": True, "max_tokens": 3}
    reply = complete(client, **options)
    assert [choice.index for choice in reply.choices] == list(range(22))
    chunks = streamed(client, stream_options={"include_usage": True}, **options)
    assert chunks[-1]["usage"]["total_tokens"] == reply.usage.total_tokens
    for choice in reply.choices:
        assert choice.text.startswith(prompts[choice.index // 2])
        pieces = [
            each for chunk in chunks for each in chunk["choices"] if each["index"] == choice.index
        ]
        assert "".join(piece["text"] for piece in pieces) == choice.text
        assert [piece["finish_reason"] for piece in pieces if piece["finish_reason"]] == ["length"]


def test_log_probabilities_come_as_columns(client):
    choice = complete(client, "Crème brûlée is", max_tokens=4, logprobs=2).choices[0]
    columns = choice.logprobs
    assert "".join(columns.tokens) == choice.text
    assert columns.text_offset[:2] == [15, 15 + len(columns.tokens[0])]
    for token, score, top in zip(
        columns.tokens, columns.token_logprobs, columns.top_logprobs, strict=True
    ):
        assert len(top) == 2
        assert top[token] == score == max(top.values())


def test_echo_scores_a_prompt_of_tokens_as_transformers_does(client):
    turn = REFERENCE["turns"][0]
    ids = turn["prompt_ids"] + turn["answer_ids"]
    (chunk,) = streamed(client, prompt=[ids], echo=True, max_tokens=0, logprobs=1)
    text, columns = chunk["choices"][0]["text"], chunk["choices"][0]["logprobs"]
    assert text.endswith(turn["answer"] + "<|im_end|>")
    assert (columns["token_logprobs"][0], columns["top_logprobs"][0]) == (None, None)
    scores = columns["token_logprobs"][len(turn["prompt_ids"]) :]
    assert scores == pytest.approx(turn["log_probabilities"], abs=0.35)
    for token, offset in zip(columns["tokens"], columns["text_offset"], strict=True):
        assert text.startswith(token, offset)


def test_special_tokens_are_text_unless_asked_for(client):
    def tokens(**options):
        return complete(client, "<|AUDIO|><audio><|end|>", "ears", **options).usage.prompt_tokens

    assert tokens() == 23
    reply = complete(client, "a<|im_end|>", max_tokens=1, extra_body={"special_tokens": True})
    assert reply.usage.prompt_tokens == 2


def test_prompts_take_turns_on_a_server_with_one_stream(parley):
    with (
        Server(parley, "--model", f"ears={TINY}/tiny-audio", "--max-streams", 1) as server,
        openai.OpenAI(
            base_url=f"http://{server.http_address}/v1", api_key="-", max_retries=0
        ) as client,
    ):
        assert len(complete(client, ["a"] * 20, "ears", max_tokens=1).choices) == 20
