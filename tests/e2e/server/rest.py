"""Talks REST: with the stock client, and with bodies that it would never send."""

import http.client
import json
import time

import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.e2e.server.harness import PATIENCE

JSON_LENGTH = "Inference-Header-Content-Length"


def connect(server, **options):
    return triton.InferenceServerClient(server.http_address, network_timeout=PATIENCE, **options)


def tensors(binary=True, **arrays):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in arrays.items()
    ]


def audio(samples, binary=True):
    return tensors(binary, WAV_DATA=samples.astype(np.float32)[None])


def refused(status, cause=""):
    return pytest.raises(InferenceServerException, match=rf"(?s)\[{status}\].*{cause}")


def send(server, path, body=None, headers=None):
    """Gives the open connection. A body that is not bytes goes as JSON."""
    connection = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    return connection


class Answer:
    def __init__(self, server, path, body=None, headers=None):
        connection = send(server, path, body, headers)
        response = connection.getresponse()
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        connection.close()

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body[: int(self.headers.get(JSON_LENGTH, len(self.body)))])

    @property
    def events(self):
        assert self.status == 200, self.body
        assert self.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        *events, rest = self.body.split(b"\n\n")
        assert rest == b""
        assert all(event.startswith(b"data: ") for event in events)
        return [json.loads(event[6:]) for event in events]

    def error(self, status=400):
        assert self.status == status, self.body
        return json.loads(self.body)["error"]


class Metrics:
    def __init__(self, server):
        self.page = Answer(server, "/metrics").body.decode()
        self.families = list(text_string_to_metric_families(self.page))

    def get(self, name, model=None, **labels):
        """The parser adds _total to the counters that lack it."""
        labels |= {"model": model, "version": "1"} if model else {}
        (value,) = [
            sample.value
            for family in self.families
            for sample in family.samples
            if sample.name in (name, f"{name}_total") and sample.labels == labels
        ]
        return value


def wait_until(holds):
    """For what the server learns only from a closed connection."""
    deadline = time.monotonic() + PATIENCE / 4
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
