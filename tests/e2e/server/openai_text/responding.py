"""Asks for responses, and checks each object strictly against the openai package's types."""

import json

import pydantic
from openai.types.responses import Response, ResponseStreamEvent

from tests.e2e.server.language import CHAT
from tests.e2e.server.rest import Answer

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
QUESTION = "What is the capital of France?"
USUAL = {"model": CHAT, "temperature": 0, "max_output_tokens": 12}


def respond(client, input=QUESTION, **options):
    """Greedy and brief, unless the options say otherwise."""
    raw = client.responses.with_raw_response.create(input=input, **USUAL | options)
    return Response.model_validate_json(raw.text, strict=True)


def events_in(body):
    *blocks, rest = body.decode().split("\n\n")
    assert rest == ""
    events = []
    for block in blocks:
        name, data = block.split("\n")
        events.append(EVENT.validate_json(data.removeprefix("data: "), strict=True))
        assert name == f"event: {events[-1].type}"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events


def streamed(server, input=QUESTION, **options):
    """Gives the response, once its events have been found to add up to it."""
    answer = Answer(server, "/v1/responses", USUAL | {"input": input, "stream": True} | options)
    assert answer.status == 200, answer.body
    created, begun, *middle, last = events_in(answer.body)
    response = last.response
    assert [created.type, begun.type] == ["response.created", "response.in_progress"]
    assert (created.response.id, created.response.output) == (response.id, [])
    assert last.type == f"response.{response.status}"
    indices = [event.output_index for event in middle]
    assert indices == sorted(indices) and set(indices) == set(range(len(response.output)))
    for index, item in enumerate(response.output):
        added, *inner, done = (event for event in middle if event.output_index == index)
        assert (added.item.id, added.item.status, done.item) == (item.id, "in_progress", item)
        assert {event.item_id for event in inner} == {item.id}
        if item.type == "function_call":
            kind, text = "function_call_arguments", item.arguments
            assert (added.item.arguments, inner[-1].arguments) == ("", text)
        else:
            opened, *inner, closed = inner
            kind, text = closed.part.type, closed.part.text
            assert (opened.part.text, [closed.part.to_dict()]) == ("", item.to_dict()["content"])
            assert inner[-1].text == text
        *deltas, whole = inner
        assert {event.type for event in deltas} <= {f"response.{kind}.delta"}
        assert whole.type == f"response.{kind}.done"
        assert "".join(event.delta for event in deltas) == text
    return response


def gist(response):
    """The output without its ids."""
    return json.dumps(
        [item.model_dump(exclude={"id", "call_id"}) for item in response.output], sort_keys=True
    )
