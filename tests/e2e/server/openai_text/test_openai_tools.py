"""Tool calls, through the stock openai package."""

import json
from typing import Literal

import openai
import pydantic
import pytest

from tests.e2e.server.language import CHAT
from tests.e2e.server.openai_text.chatting import ask, prompt_tokens, user


class Weather(pydantic.BaseModel):
    """Tells the weather in a city."""

    city: Literal["Oslo", "Lima", "Paris", "Rome"]


def function(name, **more):
    return {"type": "function", "function": {"name": name, **more}}


def called(*cities):
    """The assistant's calls, and their results."""
    calls = [
        {"id": city} | function("Weather", arguments=json.dumps({"city": city})) for city in cities
    ]
    results = [{"role": "tool", "tool_call_id": city, "content": "sunny"} for city in cities]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


WEATHER = openai.pydantic_function_tool(Weather)
CLOCK = function("clock")
MODELS = [CHAT, "tagged", "bare"]
# A small model follows examples where it would not follow instructions.
EXAMPLES = [
    message
    for city in ("Oslo", "Lima", "Rome")
    for message in (user(f"Weather in {city}?"), called(city)[0])
]


@pytest.mark.parametrize("model", MODELS)
def test_a_named_call_fits_its_schema_whole_and_streamed(client, model):
    options = {
        "model": model,
        "messages": [user("Is it warm in Paris?")],
        "tools": [WEATHER, function("clock", strict=True)],
        "tool_choice": function("Weather"),
        "temperature": 0,
    }
    choice = client.chat.completions.parse(**options).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert isinstance(call.function.parsed_arguments, Weather)

    with client.chat.completions.stream(**options) as stream:
        deltas = [each for each in stream if each.type == "tool_calls.function.arguments.delta"]
        choice = stream.get_final_completion().choices[0]
    (streamed,) = choice.message.tool_calls
    assert len(deltas) > 1
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert streamed.function.arguments == call.function.arguments
    assert streamed.id != call.id


@pytest.mark.parametrize("model", MODELS)
def test_a_required_call_is_one_of_the_allowed_tools(client, model):
    options = {"tools": [WEATHER, CLOCK], "parallel_tool_calls": False, "max_tokens": 200}
    reply = ask(client, "Hi", model, tool_choice="required", n=3, temperature=2, seed=1, **options)
    for choice in reply.choices:
        (call,) = choice.message.tool_calls
        keys = list(json.loads(call.function.arguments))
        assert keys == {"Weather": ["city"], "clock": []}[call.function.name]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [CLOCK]}}
    (call,) = ask(client, "Hi", model, tool_choice=allowed, **options).choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("clock", {})


def test_calls_can_be_parallel_and_cut_short(client):
    never_end = {"0": -100}
    options = {"tools": [WEATHER], "tool_choice": "required", "logit_bias": never_end}
    choice = ask(client, "Hi", "tagged", max_tokens=400, **options).choices[0]
    *whole, last = choice.message.tool_calls
    assert choice.finish_reason == "length"
    assert len({call.id for call in [*whole, last]}) == len(whole) + 1 > 2
    for call in whole:
        Weather.model_validate_json(call.function.arguments)


@pytest.mark.parametrize(
    "more",
    [{}, {"parallel_tool_calls": False}, {"response_format": {"type": "json_object"}}],
    ids=str,
)
def test_a_model_may_choose_to_call(client, more):
    messages = [*EXAMPLES, user("Weather in Paris?")]
    choice = ask(client, messages, tools=[WEATHER, CLOCK], max_tokens=60, **more).choices[0]
    assert choice.finish_reason == "tool_calls"
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Paris"}


def test_a_model_may_choose_to_answer(client):
    messages = [user("What is the capital of Italy?")]
    choice = ask(client, messages, tools=[WEATHER], max_tokens=40).choices[0]
    assert choice.message.tool_calls is None
    assert "Rome" in choice.message.content
    for model in ("tagged", "bare"):
        assert ask(client, messages, model, tools=[WEATHER]).choices[0].message.content


def test_tool_choice_none_forbids_calls(client):
    messages = [*EXAMPLES, user("Weather in Paris?")]
    choice = ask(client, messages, tools=[WEATHER], tool_choice="none", max_tokens=40).choices[0]
    assert choice.message.tool_calls is None


def test_many_tools_and_unenforceable_schemas_work(client):
    tags = {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "maxItems": 1}
    odd = function("tag", parameters={"properties": {"tags": tags}, "required": ["tags"]})
    options = {"tools": [odd], "tool_choice": function("tag"), "max_tokens": 99}
    (call,) = ask(client, "Hi", "tagged", **options).choices[0].message.tool_calls
    assert json.loads(call.function.arguments)["tags"] in ([], [1], [2])
    many = [function(f"f{i}") for i in range(25)]
    options = {"tools": many, "tool_choice": "required", "parallel_tool_calls": False}
    assert (
        ask(client, "Hi", "bare", max_tokens=40, **options).choices[0].finish_reason == "tool_calls"
    )


def test_a_template_that_takes_tools_writes_them_itself(text_server):
    def prompt(model):
        messages = [user("Hi"), *called("Oslo", "Lima")]
        return b"".join(prompt_tokens(text_server, messages, model, [CLOCK])).decode()

    start = json.dumps(CLOCK) + "<|end|>user:\nHi<|end|>assistant:\n"
    end = "<|end|>tool:Oslo\nsunny<|end|>tool:Lima\nsunny<|end|>assistant:"
    tagged = '<tool_call>\n{"name": "Weather", "arguments": {"city": "%s"}}\n</tool_call>'
    assert prompt("tagged") == start + tagged % "Oslo" + tagged % "Lima" + end
    bare = '{"name": "Weather", "parameters": {"city": "%s"}}'
    assert prompt("bare") == start + bare % "Oslo" + "<|end|>assistant:\n" + bare % "Lima" + end


def test_the_turn_after_a_call_is_cached(client):
    options = {"tools": [WEATHER], "max_tokens": 60}
    messages = [user("Should I take a coat to Lima?")]
    first = ask(client, messages, tool_choice=function("Weather"), **options)
    message = first.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "sunny"}
    second = ask(client, [*messages, message, result], **options | {"max_tokens": 1})
    assert second.usage.prompt_tokens_details.cached_tokens > first.usage.prompt_tokens
