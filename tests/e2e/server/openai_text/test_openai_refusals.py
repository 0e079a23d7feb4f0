"""Bad requests to OpenAI's text API."""

import copy
import random
import re

import openai
import pytest

from tests.e2e.server.harness import MODEL
from tests.e2e.server.language import CHAT
from tests.e2e.server.openai_text.chatting import ask, user


def parts(*items):
    return {"messages": [user(list(items))]}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def tool(**function):
    return {"type": "function", "function": {"name": "f"} | function}


def schema(value, **more):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": value} | more}}


URL = "messages[0].content[0].image_url.url"
UNIQUE = {"properties": {"a": {"type": "array", "uniqueItems": True}}}
CHAT_CASES = [
    ({"messages": []}, "messages", "one or more"),
    ({"messages": ["Hi"]}, "messages[0]", "an object"),
    ({"messages": [{"role": "boss", "content": "Hi"}]}, "messages[0].role", "system, developer"),
    ({"messages": [user(7)]}, "messages[0].content", "is 7, but must be a string"),
    ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].tool_call_id", "missing"),
    (parts({"type": "file"}), "messages[0].content[0].type", "image_url"),
    (parts(image("https://example.invalid/cat.png")), URL, "fetches no URL"),
    (parts(image("cat.png")), URL, "fetches no URL"),
    (parts(image("data:image/png;base64,?")), URL, "base64"),
    (parts(image("data:image/png;base64,AAAA")), "messages", "text-only"),
    (parts(image("data:image/png;base64,AAAA")) | {"model": "vision"}, "messages", "image 1"),
    (parts(*[image("data:;base64,AAAA")] * 65), URL.replace("t[0]", "t[64]"), "limit of 64"),
    ({"model": MODEL}, "model", "not a language model"),
    ({"temperature": "hot"}, "temperature", "from 0 to 2"),
    ({"top_p": 1.5}, "top_p", "from 0 to 1"),
    ({"n": 65}, "n", "from 1 to 64"),
    ({"n": 64, "logprobs": True, "top_logprobs": 20}, "n", "limit is 128"),
    ({"max_tokens": 1.5}, "max_tokens", "whole number"),
    ({"max_completion_tokens": 0}, "max_completion_tokens", "from 1"),
    ({"stream": "yes"}, "stream", "true or false"),
    ({"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
    ({"seed": "a"}, "seed", "whole number"),
    ({"stop": [1]}, "stop", "a string"),
    ({"stop": "a" * 2**20}, "stop", "shorten"),
    ({"logit_bias": {"999999": 1}}, "logit_bias", "999999"),
    ({"logit_bias": {"1": 101}}, "logit_bias", "-100 to 100"),
    ({"response_format": {"type": "xml"}}, "response_format.type", "json_object"),
    (schema(UNIQUE, strict=True), "response_format", "uniqueItems"),
    (schema(UNIQUE, strict="no"), "response_format.json_schema.strict", "true or false"),
    (schema({"type": "nope"}), "response_format", "nope"),
    ({"thinking_token_budget": -1}, "thinking_token_budget", "from 0"),
    (schema({}) | {"regex": "a"}, "regex", "conflicts"),
    ({"regex": "("}, "regex", "cannot be used"),
    ({"regex": "a", "tools": [tool()]}, "regex", "no room for calls"),
    ({"tools": [{"type": "custom"}]}, "tools", r"tools\[0\]"),
    ({"tools": [tool(name='f" | /.*/')]}, "tools", "letters"),
    ({"tools": [tool(), tool()]}, "tools", "two tools"),
    ({"tools": [tool(parameters={"type": "array"})]}, "tools", "of an object"),
    ({"tools": [tool(parameters=UNIQUE, strict=True)]}, "tools", "uniqueItems"),
    ({"tools": [tool()], "tool_choice": tool(name="g")}, "tool_choice", 'no tool "g"'),
    ({"tool_choice": "required"}, "tool_choice", "give a tool"),
    ({"tool_choice": "any"}, "tool_choice", "none, auto"),
    ({"functions": []}, "functions", "use tools"),
    ({"modalities": ["audio"]}, "modalities", "nothing else"),
    ({"user": 7}, "user", "string"),
    ({"prompt": "Hi"}, "prompt", "not supported"),
]
PLAIN_CASES = [
    ({"prompt": ""}, "prompt", "some text"),
    ({"prompt": ["a", None]}, "prompt[1]", "missing"),
    ({"prompt": [1, "a"]}, "prompt[1]", "whole number"),
    ({"prompt": [999999], "echo": True}, "prompt", "999999"),
    ({"prompt": ["a"] * 65, "n": 2}, "prompt", "limit is 128"),
    ({"max_tokens": 0}, "max_tokens", "from 1"),
    ({"logprobs": True}, "logprobs", "whole number"),
    ({"suffix": "end"}, "suffix", "nothing else"),
    ({"best_of": 2}, "best_of", "nothing else"),
]


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_field_is_named(client, stream):
    for path, usual, cases in (
        ("/chat/completions", {"messages": [user("Hi")]}, CHAT_CASES),
        ("/completions", {"prompt": "Hi"}, PLAIN_CASES),
    ):
        for fields, param, cause in cases:
            body = {"model": CHAT, "max_tokens": 1, "stream": stream} | usual | fields
            with pytest.raises(openai.BadRequestError) as caught:
                client.post(path, body=body, cast_to=object)
            error = caught.value.body
            assert (error["param"], error["type"]) == (param, "invalid_request_error"), error
            assert re.search(cause, error["message"]), error


def test_the_limit_on_messages_counts_their_tool_calls(client):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "a" * 2**24}}
    with pytest.raises(openai.BadRequestError, match="the limit is 16777216") as refusal:
        ask(client, [user("Hi"), {"role": "assistant", "tool_calls": [call]}, user("Well?")])
    assert refusal.value.param == "messages"


def test_an_unknown_model_is_not_found(client):
    with pytest.raises(openai.NotFoundError, match=CHAT) as caught:
        ask(client, model="gpt-4o", stream=True)
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


@pytest.mark.parametrize("words", [9000, 1_000_000])
def test_an_overflow_gives_both_numbers(client, words):
    with pytest.raises(openai.BadRequestError, match=r"\d{4} tokens.* 8192") as caught:
        ask(client, "cat " * words, stream=True)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")


@pytest.mark.parametrize("body", [b"", b"[]", b'{"a":', b'{"a":"\xff"}', b"[" * 100_000], ids=len)
def test_a_body_must_be_a_json_object(client, body):
    with pytest.raises(openai.BadRequestError, match="the body"):
        client.post("/chat/completions", content=body, cast_to=object)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_value_anywhere_is_answered_or_refused_by_name(client):
    call = {"id": "1"} | tool(arguments="{}")
    usual = schema({"type": "object"}) | {
        "messages": [
            user([{"type": "text", "text": "Hi"}]),
            {"role": "assistant", "name": "a", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "2"},
        ],
        "tools": [tool(parameters={"properties": {"a": {}}, "required": ["a"]}, strict=True)],
        "tool_choice": {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [tool()]},
        },
        "logit_bias": {"1": 1},
        "stop": ["a"],
        "n": 1,
        "seed": 1,
        "chat_template_kwargs": {"a": 1},
    }
    values = [None, True, -1, 0.5, 1e300, 2**64, "", '"\0', "{", [], [[]], {}, {"type": 1}]
    chance = random.Random(1)
    refused = 0
    for _ in range(400):
        body = copy.deepcopy(usual)
        holder, key = chance.choice(list(places(body)))
        holder[key] = chance.choice(values)
        body |= {"model": chance.choice(["ears", "tagged", "bare"]), "max_tokens": 1}
        try:
            reply = client.post("/chat/completions", body=body, cast_to=object)
        except openai.BadRequestError as error:
            reply = error.body
            refused += 1
        assert reply.get("choices") or reply["param"], (body, reply)
    assert 100 < refused < 390
