"""Calls to ordinary models with the stock client."""

import queue

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import PATIENCE, tensor

SIXTEEN = np.arange(16, dtype=np.int32)[None]


def tensors(**arrays):
    return [tensor(name, np.asarray(array)) for name, array in arrays.items()]


def add_sub_inputs(first=SIXTEEN):
    return tensors(INPUT0=first, INPUT1=np.ones_like(first))


def first_output(client, model="simple", **options):
    """1 if OUTPUT0 of an add_sub model is the sum, and -1 if it is the difference."""
    return client.infer(model, add_sub_inputs(), **options).as_numpy("OUTPUT0")[0, 0]


def refused(code, cause=""):
    return pytest.raises(InferenceServerException, match=f"(?s){code}.*{cause}")


class Results:
    """A callback for the client's asynchronous calls, which gathers results and errors."""

    def __init__(self):
        self._queue = queue.SimpleQueue()

    def __call__(self, result, error):
        self._queue.put(error or result)

    def take(self, count):
        return [self._queue.get(timeout=PATIENCE) for _ in range(count)]
