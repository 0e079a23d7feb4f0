"""One live stream in each protocol. Both answer every message once, and in order."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol

import grpc
import websockets
from tritonclient.grpc import service_pb2, service_pb2_grpc

from bench.process import BenchError
from bench.server import MODEL, Server
from bench.vosk_live import RATE


class RefusedError(BenchError):
    """The server is full."""


class Link(Protocol):
    async def send(self, audio: bytes | None) -> None:
        """None closes the utterance."""

    async def receive(self) -> str:
        """The words of the utterances that the message closed."""


class VoskLink:
    def __init__(self, socket: websockets.ClientConnection) -> None:
        self.socket = socket

    async def send(self, audio: bytes | None) -> None:
        await self.socket.send('{"reset" : 1}' if audio is None else audio)

    async def receive(self) -> str:
        try:
            return str(json.loads(await self.socket.recv()).get("text", ""))
        except websockets.ConnectionClosed as closed:
            full = self.socket.close_code == websockets.CloseCode.TRY_AGAIN_LATER
            raise (RefusedError if full else BenchError)(str(closed)) from closed


class GrpcLink:
    def __init__(self, call: Any, sequence: int, partial_text: bool = True) -> None:
        self.partial_text = partial_text
        self.call = call
        self.sequence = sequence
        self.started = False

    async def send(self, audio: bytes | None) -> None:
        request = service_pb2.ModelInferRequest(model_name=MODEL)
        request.parameters["sequence_id"].int64_param = self.sequence
        request.outputs.add(name="TEXT" if self.partial_text else "CTM")
        if not self.partial_text:  # Most chunks would then get no response.
            request.parameters["triton_enable_empty_final_response"].bool_param = True
        if not self.started:
            self.started = True
            request.parameters["sequence_start"].bool_param = True
            request.parameters["segments"].bool_param = True
        if audio is None:
            request.parameters["finalize"].bool_param = True
        else:
            request.inputs.add(name="AUDIO", datatype="BYTES", shape=[1, 1])
            request.raw_input_contents.append(len(audio).to_bytes(4, "little") + audio)
        request.id = "final" if audio is None else ""
        await self.call.write(request)

    async def receive(self) -> str:
        closed = []
        while True:
            message = await self.call.read()
            if message.error_message:
                full = message.error_message.startswith("UNAVAILABLE")
                raise (RefusedError if full else BenchError)(message.error_message)
            response = message.infer_response
            last = response.parameters["triton_final_response"].bool_param
            if response.raw_output_contents and (not last or response.id == "final"):
                text = response.raw_output_contents[0][4:].decode()
                lines = text.splitlines()
                closed += [text] if self.partial_text else [line.split()[4] for line in lines]
            if last:
                return " ".join(closed)


@asynccontextmanager
async def vosk_link(server: Server, _: int, model: str = MODEL) -> AsyncIterator[Link]:
    url = f"ws://{server.addresses['Vosk']}"
    async with websockets.connect(url, ping_interval=None, proxy=None, close_timeout=1) as socket:
        await socket.send(json.dumps({"config": {"sample_rate": RATE, "model": model}}))
        yield VoskLink(socket)


def grpc_call(channel: Any) -> Any:
    return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer()


@asynccontextmanager
async def grpc_link(server: Server, stream: int, partial_text: bool = True) -> AsyncIterator[Link]:
    """With a connection of its own, as a WebSocket has."""
    options = [("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(server.address, options) as channel:
        yield GrpcLink(grpc_call(channel), stream + 1, partial_text)


Opener = Callable[[Server, int], AbstractAsyncContextManager[Link]]
PROTOCOLS: dict[str, Opener] = {"gRPC": grpc_link, "WebSocket": vosk_link}


def chunks(pcm: bytes) -> Iterator[bytes]:
    """Of 0.2 s, which is Vosk's own step."""
    size = 2 * RATE // 5
    return (pcm[at : at + size] for at in range(0, len(pcm), size))


async def play(
    server: Server, opener: Opener, recordings: Sequence[bytes], live: bool = False
) -> list[str]:
    """Gives each recording's words. `live` leaves time for the work of a real-time stream."""
    texts = []
    async with opener(server, 0) as link:
        for pcm in recordings:
            closed = []
            for chunk in [*chunks(pcm), None]:
                await link.send(chunk)
                closed.append(await link.receive())
                if live:
                    server.wait_until_idle()
            texts.append(" ".join(closed))
    return texts
