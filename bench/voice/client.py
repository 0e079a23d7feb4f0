"""One sequence on a stream of the stock Triton client, with the time of each response."""

import json
import queue
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tritonclient.grpc as triton
from numpy.typing import NDArray
from tritonclient.utils import np_to_triton_dtype

from bench.process import BenchError

_PATIENCE_SECONDS = 60
Inputs = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Response:
    time: float  # Of time.perf_counter.
    final: bool
    outputs: Mapping[str, str]

    @property
    def result(self) -> dict[str, Any]:
        return dict(json.loads(self.outputs["RESULT"]))


def audio(samples: NDArray[np.int16]) -> dict[str, NDArray[Any]]:
    return {"AUDIO": np.array([[samples.tobytes()]], dtype=object)}


class Sequence:
    def __init__(self, client: triton.InferenceServerClient, model: str, *outputs: str) -> None:
        self._client, self._model, self._outputs = client, model, outputs
        self._received: queue.SimpleQueue[tuple[float, Any, Any]] = queue.SimpleQueue()
        self._id = str(uuid.uuid4())
        self._started = False
        self._unanswered = 0
        client.start_stream(
            lambda result, error: self._received.put((time.perf_counter(), result, error))
        )

    def send(self, inputs: Inputs, end: bool = False, **parameters: object) -> float:
        """Returns the time just before the request left."""
        tensors = [
            triton.InferInput(name, data.shape, np_to_triton_dtype(data.dtype)).set_data_from_numpy(
                data
            )
            for name, data in inputs.items()
        ]
        began = time.perf_counter()
        self._client.async_stream_infer(
            self._model,
            tensors,
            outputs=[triton.InferRequestedOutput(name) for name in self._outputs],
            sequence_id=self._id,
            sequence_start=not self._started,
            sequence_end=end,
            enable_empty_final_response=True,
            parameters=parameters,
        )
        self._started = True
        self._unanswered += 1
        return began

    def drain(self) -> list[Response]:
        """Waits until every request is answered."""
        responses = []
        while self._unanswered:
            try:
                when, result, error = self._received.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                raise BenchError(f"the model {self._model} does not answer") from None
            if error:
                raise BenchError(f"the model {self._model} says: {error}")
            message = result.get_response()
            outputs = {o.name: result.as_numpy(o.name).item().decode() for o in message.outputs}
            final = message.parameters["triton_final_response"].bool_param
            responses.append(Response(when, final, outputs))
            self._unanswered -= final
        return responses


@contextmanager
def sequence(address: str, model: str, *outputs: str) -> Iterator[Sequence]:
    with triton.InferenceServerClient(address) as client:
        yield Sequence(client, model, *outputs)
