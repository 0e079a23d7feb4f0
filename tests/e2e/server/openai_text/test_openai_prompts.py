"""Odd conversations, continued messages, and what a request leaves to the model."""

import json

import openai
import pytest

from tests.e2e.server.language import complete
from tests.e2e.server.openai_text.chatting import SUGGESTED, ask, prompt_tokens, user

CLOCK = {"type": "function", "function": {"name": "clock"}}
CONTINUE = {"continue_final_message": True}


def system(content):
    return {"role": "system", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


@pytest.mark.parametrize("tools", [None, [CLOCK]], ids=["plain", "tools"])
def test_a_template_like_gemmas_takes_any_order_of_roles(client, text_server, tools):
    for messages in (
        [system("One"), system("Two"), user("Three")],
        [system("One"), assistant("Two"), user("Three")],
        [user("One"), user("Two")],
        [system("One")],
    ):
        tokens = prompt_tokens(text_server, messages, "turns", tools)
        prompt = b"".join(tokens).decode()
        places = [prompt.index(message["content"]) for message in messages]
        assert places == sorted(places)
        assert ("clock" in prompt) == bool(tools)
        assert ask(client, messages, "turns", tools=tools).usage.prompt_tokens == len(tokens)


def test_the_final_message_can_be_continued(client, text_server):
    messages = [user("Count to five."), assistant("One, two, three,")]
    prompt = b"".join(prompt_tokens(text_server, messages, **CONTINUE)).decode()
    assert prompt.endswith("Count to five.<|im_end|>\n<|im_start|>assistant\nOne, two, three,")
    for more in ({}, {"add_generation_prompt": False}):
        reply = ask(client, messages, extra_body=CONTINUE | more)
        assert reply.choices[0].message.content.startswith(" four, five")

    # This template trims, and so the space goes, as in transformers.
    tokens = prompt_tokens(text_server, [user("Hi"), assistant("Well, ")], "turns", **CONTINUE)
    assert b"".join(tokens).endswith(b"model\nWell,")


@pytest.mark.parametrize(
    ("last", "fields", "param"),
    [
        (user("Hi"), CONTINUE, "continue_final_message"),
        (
            assistant("")
            | {"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": ""}}]},
            CONTINUE,
            "continue_final_message",
        ),
        (assistant("Hi"), CONTINUE | {"add_generation_prompt": True}, "add_generation_prompt"),
    ],
)
def test_what_cannot_be_continued_is_refused(client, last, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, [user("Hi"), last], extra_body=fields)
    assert refusal.value.param == param


def test_the_space_that_a_tokenizer_puts_first_is_no_part_of_an_answer(client):
    assert ask(client, "Hi", "spaced").choices[0].message.content == "Yes"


def test_sampling_that_a_request_leaves_out_is_the_checkpoints(client, text_server):
    usual = {"seed": 3, "max_tokens": 60, "ignore_eos": True}

    def answers(model, **sampling):
        options = {"model": model, "extra_body": usual | sampling}
        chat = client.chat.completions.create(messages=[user("Hi")], **options)
        plain = client.completions.create(prompt="Hi", **options)
        messages = [json.dumps([user("Hi")])]
        triton = complete(text_server, None, usual | sampling, model=model, messages=messages)
        assert triton.text == chat.choices[0].message.content
        return triton.text, plain.choices[0].text

    suggested = answers("suggests")
    assert suggested == answers("ears", **SUGGESTED)
    assert answers("suggests", temperature=None) == suggested
    others = {"temperature": 1, "top_k": 2, "top_p": 1, "min_p": 0.9, "repetition_penalty": 1}
    for key, value in others.items():
        changed = answers("suggests", **{key: value})
        assert changed == answers("ears", **SUGGESTED | {key: value})
        assert changed != suggested, key
