"""The stock clients of one server."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import openai
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from wyoming.client import AsyncClient
from wyoming.event import Event

from bench.process import BenchError
from bench.server import MODEL, Server

TRITON = {"gRPC": triton_grpc, "REST": triton_http}


@dataclass(frozen=True)
class Clients:
    server: Server
    openai: openai.OpenAI
    triton: Mapping[str, Any]

    def infer(
        self, protocol: str, inputs: Mapping[str, list[Any]], output: str, **parameters: object
    ) -> Any:
        """Every input is of bytes."""
        module, tensors = TRITON[protocol], []
        for name, values in inputs.items():
            array = np.array(values, dtype=object)
            tensors.append(module.InferInput(name, array.shape, "BYTES").set_data_from_numpy(array))
        outputs = [module.InferRequestedOutput(output)]
        result = self.triton[protocol].infer(MODEL, tensors, outputs=outputs, parameters=parameters)
        return result.as_numpy(output)

    @asynccontextmanager
    async def wyoming(self) -> AsyncIterator[AsyncClient]:
        async with AsyncClient.from_uri(f"tcp://{self.server.addresses['Wyoming']}") as client:
            yield client


async def read_event(client: AsyncClient) -> Event:
    event = await client.read_event()
    if event is None or event.type == "error":
        raise BenchError(f"Wyoming failed: {event}")
    return event


@contextmanager
def connect(server: Server) -> Iterator[Clients]:
    http = server.addresses["HTTP"]
    with (
        openai.OpenAI(
            base_url=f"http://{http}/v1",
            websocket_base_url=f"ws://{http}/v1",
            api_key="unused",
            max_retries=0,
        ) as client,
        triton_grpc.InferenceServerClient(server.address) as grpc,
        triton_http.InferenceServerClient(http, network_timeout=600) as rest,
    ):
        yield Clients(server, client, {"gRPC": grpc, "REST": rest})
