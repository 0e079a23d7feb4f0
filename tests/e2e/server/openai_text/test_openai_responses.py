"""/v1/responses, through the stock openai package. Chat completions are the yardstick."""

import base64
import json
import time
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import ResponseItemList

from tests.e2e.conftest import ROOT
from tests.e2e.server import rest
from tests.e2e.server.harness import Server
from tests.e2e.server.language import CHAT
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.openai_text.chatting import TINY, ask, user
from tests.e2e.server.openai_text.responding import (
    QUESTION,
    USUAL,
    gist,
    respond,
    streamed,
)
from tests.support.docs import run_example


class Weather(pydantic.BaseModel):
    """Tells the weather in a city."""

    city: Literal["Oslo", "Lima", "Paris"]


FUNCTION = {"name": "Weather", "parameters": Weather.model_json_schema(), "strict": True}
WEATHER = {"type": "function", **FUNCTION}
CLOCK = {"type": "function", "name": "clock"}
CALL = {"type": "function_call", "call_id": "c1", "name": "Weather", "arguments": '{"city":"Oslo"}'}
PICTURE = (ROOT / "tests/media/images/colour.png").read_bytes()
IMAGE = {"type": "input_image", "image_url": "data:;base64," + base64.b64encode(PICTURE).decode()}


def said(role, content):
    return {"role": role, "content": content}


def output_of(call_id, output="sunny"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def assert_same(response, completion):
    assert response.output_text == completion.choices[0].message.content
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (
        completion.usage.prompt_tokens,
        completion.usage.completion_tokens,
        completion.usage.total_tokens,
    )


def refused(code):
    return pytest.raises(openai.BadRequestError, check=lambda error: error.code == code)


def listed(client, response, **options):
    raw = client.responses.input_items.with_raw_response.list(response.id, **options)
    return ResponseItemList.model_validate_json(raw.text, strict=True)


def test_the_manuals_example_runs(parley, chat_dir, encoder_dir):
    flags = ["--model", f"chat={chat_dir}", "--model", encoder_dir, "--threads", 1]
    with Server(parley, *flags) as server:
        assert "Paris" in run_example("reference/openai-responses.md", server)


def test_an_answer_is_that_of_a_chat_whole_and_streamed(client, text_server):
    options = {"instructions": "Be brief.", "max_output_tokens": 50, "metadata": {"a": "b"}}
    response = respond(client, **options)
    assert "Paris" in response.output_text
    assert (response.status, response.model, response.metadata) == ("completed", CHAT, {"a": "b"})
    assert_same(response, ask(client, [said("system", "Be brief."), user(QUESTION)], max_tokens=50))
    again = streamed(text_server, **options)
    assert gist(again) == gist(response) and again.usage.input_tokens_details.cached_tokens > 0
    with client.responses.stream(input=QUESTION, **USUAL | options) as stream:
        assert stream.get_final_response().output_text == response.output_text


def test_an_answer_that_is_cut_short_is_incomplete(client, text_server):
    for response in (
        respond(client, max_output_tokens=3),
        streamed(text_server, max_output_tokens=3),
    ):
        assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
        assert response.incomplete_details.reason == "max_output_tokens"
        assert response.usage.output_tokens == 3
    options = {"tools": [WEATHER], "tool_choice": "required", "logit_bias": {"0": -100}}
    response = streamed(text_server, model="tagged", max_output_tokens=205, **options)
    *whole, cut = (call.status for call in response.output)
    assert (set(whole), cut) == ({"completed"}, "incomplete")


def test_an_empty_answer_is_still_a_message(text_server):
    response = streamed(text_server, model="tagged", logit_bias={"0": 100})
    assert [(item.type, item.content[0].text) for item in response.output] == [("message", "")]


def test_log_probabilities_are_those_of_a_chat(client, text_server):
    response = streamed(text_server, include=["message.output_text.logprobs"], top_logprobs=2)
    expected = ask(client, logprobs=True, top_logprobs=2).choices[0].logprobs.content
    assert [each.to_dict() for each in response.output[0].content[0].logprobs] == [
        each.to_dict() for each in expected
    ]


def test_structured_output_is_parsed(client):
    options = USUAL | {"input": "Where is the Louvre?", "max_output_tokens": 50}
    assert client.responses.parse(text_format=Weather, **options).output_parsed.city
    with client.responses.stream(text_format=Weather, **options) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Weather)
    schema = {
        "type": "json_schema",
        "name": "n",
        "schema": {"enum": ["a", "b"], "title": "T" * 300},
    }
    shown = respond(client, text={"format": schema}, model="tagged").usage.input_tokens
    assert shown > respond(client, model="tagged").usage.input_tokens + 300
    assert respond(client, text={"format": {"type": "json_object"}}).output_text.startswith("{")


@pytest.mark.parametrize("model", [CHAT, "tagged", "bare"])
def test_a_call_and_its_output_make_the_prompt_of_a_chat(client, text_server, model):
    options = {"model": model, "tools": [WEATHER, CLOCK], "max_output_tokens": 400}
    named = {"tool_choice": {"type": "function", "name": "Weather"}}
    first = streamed(text_server, "Warm in Paris?", **options, **named)
    (call,) = first.output
    assert (first.status, call.status, call.name) == ("completed", "completed", "Weather")
    Weather.model_validate_json(call.arguments)

    options["max_output_tokens"] = 3
    chained = respond(client, [output_of(call.call_id)], previous_response_id=first.id, **options)
    whole = respond(client, [user("Warm in Paris?"), call, output_of(call.call_id)], **options)
    function = {"name": call.name, "arguments": call.arguments}
    messages = [
        user("Warm in Paris?"),
        {"role": "assistant", "tool_calls": [{"id": call.call_id, "function": function}]},
        {"role": "tool", "tool_call_id": call.call_id, "content": "sunny"},
    ]
    tools = [{"type": "function", "function": each} for each in (FUNCTION, {"name": "clock"})]
    completion = ask(client, messages, model, tools=tools, max_tokens=3)
    assert_same(chained, completion)
    assert_same(whole, completion)


def test_the_choice_among_tools_is_kept(client):
    options = {"model": "tagged", "tools": [WEATHER, CLOCK], "parallel_tool_calls": False}
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [CLOCK]}
    (call,) = respond(client, tool_choice=allowed, max_output_tokens=100, **options).output
    assert (call.name, json.loads(call.arguments)) == ("clock", {})
    plain = respond(client, model="tagged").usage.input_tokens
    assert respond(client, tool_choice="none", **options).usage.input_tokens == plain
    options |= {"tools": [openai.pydantic_function_tool(Weather)], "tool_choice": "required"}
    (call,) = client.responses.parse(input="Hi", **options).output
    assert isinstance(call.parsed_arguments, Weather)


def test_an_image_is_seen_and_remembered(client):
    options = {"model": "vision", "max_output_tokens": 3}
    first = respond(client, [user([IMAGE, {"type": "input_text", "text": "What?"}])], **options)
    parts = [
        {"type": "image_url", "image_url": IMAGE["image_url"]},
        {"type": "text", "text": "What?"},
    ]
    assert_same(first, ask(client, [user(parts)], "vision", max_tokens=3))
    second = respond(
        client, [CALL, output_of("c1", [IMAGE])], previous_response_id=first.id, **options
    )
    assert second.usage.input_tokens > first.usage.input_tokens + 64
    assert listed(client, second).data[-1].content[0].image_url == IMAGE["image_url"]


def test_a_conversation_goes_on_and_branches(client):
    first = respond(client, "My name is Ada.", instructions="Answer like a pirate.")
    history = [user("My name is Ada."), said("assistant", first.output_text)]
    for question in ("What is my name?", "Say goodbye."):
        branch = respond(client, question, previous_response_id=first.id)
        assert_same(branch, ask(client, [*history, user(question)]))
    reference = {"type": "item_reference", "id": first.output[0].id}
    assert gist(respond(client, [history[0], reference, user(question)])) == gist(branch)

    assert client.responses.retrieve(first.id).to_dict() == first.to_dict()
    client.responses.delete(first.id)
    last = respond(client, "Again.", previous_response_id=branch.id, store=False)
    history += [user(question), said("assistant", branch.output_text), user("Again.")]
    assert_same(last, ask(client, history))
    for gone in (first, last):
        for call in (client.responses.retrieve, client.responses.delete):
            with pytest.raises(openai.NotFoundError):
                call(gone.id)
        with refused("previous_response_not_found"):
            respond(client, previous_response_id=gone.id)


def test_input_items_of_each_kind_are_listed_in_pages(client):
    thought = {"type": "reasoning_text", "text": "Hm."}
    items = [
        said("developer", "Be brief.") | {"id": "twice"},
        user([{"type": "input_text", "text": "Hi"}]) | {"id": "twice", "type": "message"},
        {"type": "reasoning", "id": "rs", "summary": [], "content": [thought]},
        said("assistant", [{"type": "refusal", "refusal": "No."}]),
        CALL,
        output_of("c1"),
        user("Well?"),
    ]
    response = respond(client, items, model="tagged")
    page = listed(client, response, order="asc")
    assert [each.type for each in page.data] == [each.get("type", "message") for each in items]
    ids = [each.id for each in page.data]
    assert (len(set(ids)), page.first_id, page.has_more) == (7, "twice", False)
    assert [each.id for each in client.responses.input_items.list(response.id, limit=2)] == ids[
        ::-1
    ]
    again = respond(client, [each.to_dict() for each in page.data], model="tagged")
    assert (gist(again), again.usage.input_tokens) == (gist(response), response.usage.input_tokens)
    for wrong in ({"limit": 0}, {"limit": 101}, {"order": "up"}, {"after": "nothing"}):
        with pytest.raises(openai.BadRequestError, match=next(iter(wrong))):
            listed(client, response, **wrong)


@pytest.mark.parametrize(
    ("body", "param", "remedy"),
    [
        ({"input": []}, "input", "some messages"),
        ({"input": 3}, "input", "a list of items"),
        ({"input": ["Hi"]}, "input[0]", "an object"),
        ({"input": [said("tool", "x")]}, "input[0].role", "assistant"),
        ({"input": [{"role": "user"}]}, "input[0].content", "a list of parts"),
        ({"input": [{"type": "web_search_call"}]}, "input[0].type", "function_call"),
        ({"input": [output_of("c1"), CALL]}, "input[0].call_id", "earlier function_call"),
        ({"input": [CALL | {"arguments": {}}]}, "input[0].arguments", "a string"),
        ({"input": [user([{"type": "input_file"}])]}, "input[0].content[0].type", "input_text"),
        ({"input": [user([IMAGE])]}, "input", "image"),
        (
            {"input": [user([IMAGE | {"image_url": "cat.png"}])]},
            "input[0].content[0].image_url",
            "no URL",
        ),
        (
            {"input": [user([{"type": "input_image", "file_id": "f"}])]},
            "input[0].content[0].image_url",
            "data:",
        ),
        ({"input": "word " * 9000, "stream": True}, "input", "tokens"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type", "function"),
        ({"tools": [{"type": "function", "function": FUNCTION}]}, "tools[0].name", "name"),
        ({"tools": [CLOCK, CLOCK]}, "tools", "rename"),
        ({"tools": [CLOCK], "tool_choice": WEATHER}, "tool_choice", "add it to tools"),
        ({"tool_choice": "any"}, "tool_choice", "required"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema", "JSON Schema"),
        (
            {"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/no"}}}},
            "text.format",
            "no",
        ),
        ({"background": True}, "background", "stream"),
        ({"conversation": "conv_1"}, "conversation", "previous_response_id"),
        ({"max_tokens": 5}, "max_tokens", "max_output_tokens"),
        ({"max_output_tokens": 0}, "max_output_tokens", "from 1"),
        ({"temperature": 3}, "temperature", "0 to 2"),
        ({"reasoning": {"effort": "vast"}}, "reasoning.effort", "high"),
        ({"metadata": {"a": 1}}, "metadata", "strings"),
    ],
)
def test_a_wrong_request_names_its_field_and_the_remedy(text_server, body, param, remedy):
    error = rest.Answer(text_server, "/v1/responses", USUAL | {"input": "Hi"} | body).error()
    assert error["param"] == param and remedy in error["message"]


def test_routes_that_are_missing_say_what_to_do(client):
    for call, remedy in [
        (lambda: client.responses.cancel("resp_1"), "close its connection"),
        (lambda: client.responses.retrieve("resp_1", stream=True), "background"),
        (lambda: client.responses.compact(model=CHAT, input="Hi"), "truncation"),
        (lambda: client.responses.input_tokens.count(input="Hi"), "usage"),
        (client.conversations.create, "previous_response_id"),
    ]:
        with pytest.raises(openai.BadRequestError, match=remedy):
            call()


def test_old_turns_are_left_out_only_on_request(parley, chat_dir):
    turns = [said(role, f"Line {i}.") for i in range(20) for role in ("user", "assistant")]
    turns.append(user(QUESTION))
    with (
        Server(parley, "--model", f"{CHAT}={chat_dir}", "--max-context", 128) as server,
        client_of(server) as client,
    ):
        with refused("context_length_exceeded"):
            respond(client, turns)
        response = respond(client, turns, instructions="Be brief.", truncation="auto")
        assert "Paris" in response.output_text and 64 < response.usage.input_tokens < 128
        assert len(listed(client, response, limit=100).data) == len(turns)
        with refused("context_length_exceeded"):
            respond(client, [*turns, user("word " * 200)], truncation="auto")


def test_a_stream_that_breaks_off_has_failed(text_server):
    response = streamed(text_server, regex="[a-z]{20} x{9000}", max_output_tokens=None)
    assert (response.status, response.output[0].status) == ("failed", "incomplete")
    assert "simplify it" in response.error.message


def test_keys_neither_see_nor_crowd_out_each_other(parley, tmp_path):
    (tmp_path / "keys").write_text("anns-long-secret-key\nbobs-long-secret-key\n")
    flags = ["--api-key-file", tmp_path / "keys", "--stored-responses-mb", 1]
    with Server(parley, "--model", f"{CHAT}={TINY / 'tiny-audio'}", *flags) as server:
        ann, bob = (
            client_of(server).copy(api_key=f"{name}s-long-secret-key") for name in ("ann", "bob")
        )
        hers = respond(ann, "Hi")
        for call in (bob.responses.retrieve, bob.responses.delete, bob.responses.input_items.list):
            with pytest.raises(openai.NotFoundError):
                call(hers.id)
        with refused("previous_response_not_found"):
            respond(bob, previous_response_id=hers.id)
        with pytest.raises(openai.NotFoundError):
            respond(bob, [{"id": hers.output[0].id}])

        def bulky(size):
            """A summary is stored, but is no part of the prompt."""
            return [{"type": "reasoning", "summary": [{"text": "x" * size}]}, user("Hi")]

        his = [respond(bob, bulky(200_000)) for _ in range(8)]
        with pytest.raises(openai.BadRequestError, match="set store to false"):
            respond(bob, bulky(1 << 20))
        assert respond(bob, bulky(1 << 20), store=False).output
        assert ann.responses.retrieve(hers.id) and bob.responses.retrieve(his[-5].id)
        with pytest.raises(openai.NotFoundError):
            bob.responses.retrieve(his[-6].id)


@pytest.mark.parametrize("flag", ["--stored-responses-mb=0", "--stored-responses-secs=0.05"])
def test_the_operator_limits_what_is_kept(parley, flag):
    with Server(parley, "--model", f"{CHAT}={TINY / 'tiny-audio'}", flag) as server:
        response = rest.Answer(server, "/v1/responses", USUAL | {"input": "Hi"}).json
        assert response["store"] == ("secs" in flag)
        path = f"/v1/responses/{response['id']}"
        rest.wait_until(lambda: time.sleep(0.1) or rest.Answer(server, path).status == 404)
