"""Talks to a language model with the stock Triton client."""

import itertools
import json
import queue

import numpy as np
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import PATIENCE, asked, tensor

CHAT = "chat"
QUESTION = "What is the capital of France?"
BRIEF = {"temperature": 0, "max_tokens": 8}
ENDLESS = {"temperature": 1, "max_tokens": 7000, "ignore_eos": True}

_ids = itertools.count(1000)


def inputs(text=None, sampling=None, **more):
    """More inputs are booleans, or lists of strings."""
    if text is not None:
        more["text_input"] = [text]
    if sampling is not None:
        more["sampling_parameters"] = [
            json.dumps(sampling) if isinstance(sampling, dict) else sampling
        ]
    return [
        tensor(
            name, np.array([value]) if isinstance(value, bool) else np.array(value, dtype=object)
        )
        for name, value in more.items()
    ]


class Reply:
    def __init__(self, result):
        self.message = result.get_response()
        self.outputs = {out.name: result.as_numpy(out.name) for out in self.message.outputs}
        self.final = self.message.parameters["triton_final_response"].bool_param

    def strings(self, name="text_output"):
        return [each.decode() for each in self.outputs[name]]

    @property
    def text(self):
        return self.strings()[0]

    @property
    def result(self):
        return json.loads(self.outputs["RESULT"].item())


def complete(server, text=None, sampling=None, parameters=None, outputs=None, model=CHAT, **more):
    """One unary call, with no session."""
    given = inputs(text, sampling, **more)
    return Reply(server.client().infer(model, given, parameters=parameters, outputs=asked(outputs)))


class Session:
    """A sequence on a stream of its own."""

    def __init__(self, server, headers=None, **first):
        self.id = next(_ids)
        self.first = first
        self.client = server.client()
        self.received = queue.SimpleQueue()
        self.client.start_stream(
            lambda result, error: self.received.put(error or Reply(result)), headers=headers
        )

    def send(self, text=None, sampling=BRIEF, more=None, end=False, **parameters):
        first, self.first = self.first, None
        self.client.async_stream_infer(
            CHAT,
            inputs(text, sampling, **{"exclude_input_in_output": True} | (more or {})),
            sequence_id=self.id,
            sequence_start=first is not None,
            sequence_end=end,
            parameters=parameters | (first or {}),
        )

    def next(self):
        """The next response. An error is raised."""
        item = self.received.get(timeout=PATIENCE)
        if isinstance(item, InferenceServerException):
            raise item
        return item

    def until_final(self):
        replies = [self.next()]
        while not replies[-1].final:
            replies.append(self.next())
        return replies

    def ask(self, *args, **options):
        self.send(*args, **options)
        return self.until_final()[-1]

    def step(self):
        return self.ask(op="status").result["step"]
