"""JSON mode, and schemas that are not strict."""

import decimal
import enum
import json
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

from tests.e2e.server.openai_text.chatting import ask


class Size(enum.StrEnum):
    SMALL = "small"
    LARGE = "large"


class Cat(pydantic.BaseModel, extra="forbid"):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel, extra="forbid"):
    kind: Literal["dog"]


class Order(pydantic.BaseModel, extra="forbid"):
    id: pydantic.UUID4
    sizes: Annotated[set[Size], pydantic.Field(max_length=2)]
    file: Annotated[Path, pydantic.Field(json_schema_extra={"maxLength": 8})]
    stock: Annotated[dict[Size, bool], pydantic.Field(min_length=1)]
    price: decimal.Decimal
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]


SCHEMA = Order.model_json_schema()
FORMAT = {"type": "json_schema", "json_schema": {"name": "order", "schema": SCHEMA}}
TOOL = {"type": "function", "function": {"name": "order", "parameters": SCHEMA}}
PROMPT = "Write a large order for a cat as JSON, with the price 5."


@pytest.mark.parametrize("more", [{}, {"tools": [TOOL]}], ids=["alone", "beside tools"])
def test_a_format_that_is_not_strict_takes_pydantics_types(client, chat_dir, more):
    no_call = {json.loads((chat_dir / "tokenizer.json").read_text())["model"]["vocab"]["<"]: -100}
    reply = ask(client, PROMPT, response_format=FORMAT, logit_bias=no_call, max_tokens=200, **more)
    Order.model_validate_json(reply.choices[0].message.content)


def test_so_does_a_tool(client):
    choice = {"type": "function", "function": {"name": "order"}}
    reply = ask(client, PROMPT, tools=[TOOL], tool_choice=choice, max_tokens=200)
    Order.model_validate_json(reply.choices[0].message.tool_calls[0].function.arguments)


def test_json_mode_changes_no_answer_that_is_json_already(client):
    people = [{"name": "Ben", "age": 41}, {"name": "Eva", "age": 8}]
    messages = []
    for person in people:
        messages.append({"role": "user", "content": "{name} is {age}.".format(**person)})
        messages.append({"role": "assistant", "content": json.dumps(person, indent=2)})
    messages.append({"role": "user", "content": "Anna is 30."})
    for more in ({}, {"response_format": {"type": "json_object"}}):
        text = ask(client, messages, max_tokens=40, **more).choices[0].message.content
        assert text == json.dumps({"name": "Anna", "age": 30}, indent=2)
