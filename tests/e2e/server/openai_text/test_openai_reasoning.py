"""Reasoning, through the stock clients and `parley chat`."""

import json

import openai
import pytest

from tests.e2e.server.language import complete
from tests.e2e.server.openai_text.chatting import ask, prompt_tokens, user

MODELS = ["switches", "opens", "brackets"]
THOUGHT = "Let me see."
CLOCK = {"type": "function", "function": {"name": "clock"}}


def parts(reply):
    message = reply.choices[0].message
    return message.model_extra.get("reasoning_content"), message.content


@pytest.mark.parametrize("model", MODELS)
def test_reasoning_has_its_own_field_whole_and_streamed(client, model):
    reply = ask(client, "Hi", model, stop=[".", "\n"])
    assert parts(reply) == (THOUGHT, "Yes")
    assert reply.usage.completion_tokens_details.reasoning_tokens == 3 + (model != "opens")

    deltas = [chunk.choices[0].delta for chunk in ask(client, "Hi", model, stream=True)]
    thoughts = [each.model_extra.get("reasoning_content") for each in deltas]
    assert list(filter(None, thoughts)) == ["Let me", " see."]
    assert "".join(each.content or "" for each in deltas) == "Yes"

    cut = ask(client, "Hi", model, max_tokens=1 + (model != "opens"))
    assert (*parts(cut), cut.choices[0].finish_reason) == ("Let me", "", "length")


@pytest.mark.parametrize("model", MODELS)
def test_a_grammar_applies_only_after_the_reasoning(client, model):
    assert parts(ask(client, "Hi", model, response_format={"type": "json_object"})) == (
        THOUGHT,
        "{}",
    )
    reply = ask(client, "Hi", model, tools=[CLOCK], tool_choice=CLOCK, max_tokens=99)
    (call,) = reply.choices[0].message.tool_calls
    assert (*parts(reply), call.function.arguments) == (THOUGHT, None, "{}")
    assert parts(ask(client, "Hi", model, tools=[CLOCK])) == (THOUGHT, "Yes")


@pytest.mark.parametrize("model", MODELS)
def test_reasoning_can_be_turned_off_or_bounded_on_any_template(client, model):
    for more in ({}, {"tools": [CLOCK]}):
        assert parts(ask(client, "Hi", model, reasoning_effort="none", **more)) == (None, "Yes")
    budget = {"thinking_token_budget": 1 + (model != "opens")}
    assert parts(ask(client, "Hi", model, extra_body=budget)) == ("Let me", "Yes")


def test_the_effort_and_earlier_reasoning_reach_the_template(client, text_server):
    answer = ask(client, "Hi", "switches").choices[0].message
    messages = [user("Hi"), answer.model_dump(exclude_none=True), user("Sure?")]
    for effort, end in {"high": "", "none": "<think></think>\n\n"}.items():
        tokens = prompt_tokens(text_server, messages, "switches", reasoning_effort=effort)
        assert b"".join(tokens).decode() == (
            f"user:Hi<|end|>assistant:({THOUGHT})Yes<|end|>user:Sure?<|end|>{effort}<|go|>{end}"
        )
        reply = ask(client, messages, "switches", reasoning_effort=effort)
        assert reply.usage.prompt_tokens == len(tokens)

    own = {"chat_template_kwargs": {"enable_thinking": False}}
    reply = ask(client, "Hi", "switches", reasoning_effort="low", extra_body=own)
    assert parts(reply) == (None, "Yes")
    with pytest.raises(openai.BadRequestError, match="none, minimal, low") as refusal:
        ask(client, "Hi", "switches", reasoning_effort="some")
    assert refusal.value.param == "reasoning_effort"


def test_tritons_protocol_has_an_output_for_it(text_server):
    def reply(**parameters):
        messages = [json.dumps([user("Hi")])]
        return complete(text_server, None, {}, parameters, model="opens", messages=messages)

    assert (reply().strings("reasoning"), reply().text) == ([THOUGHT], "Yes")
    assert reply().result["reasoning_tokens"] == 3
    assert "reasoning" not in reply(reasoning_effort="none").outputs


def test_parley_chat_keeps_it_out_of_standard_output(parley, text_server):
    flags = ["chat", "--server", text_server.address, "--model", "opens"]
    done = parley(*flags, "Hi")
    assert (done.stdout, done.stderr.strip()) == ("Yes\n", THOUGHT)
    done = parley(*flags, "--reasoning-effort", "none", "Hi")
    assert (done.stdout, done.stderr) == ("Yes\n", "")
