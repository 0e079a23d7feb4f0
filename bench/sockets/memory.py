"""What open WebSockets cost in memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack

import grpc

from bench.corpus import Clip
from bench.report import Findings, table, verdict
from bench.server import Server
from bench.sockets.links import GrpcLink, Link, grpc_call, vosk_link
from bench.vosk_live import CHUNK_BYTES, read_samples

TARGET_MB = 100
_CHUNKS = 10

Connect = Callable[[Server, AsyncExitStack, int], Awaitable[list[Link]]]


async def _sockets(server: Server, stack: AsyncExitStack, count: int) -> list[Link]:
    return [await stack.enter_async_context(vosk_link(server, i)) for i in range(count)]


async def _sequences(server: Server, stack: AsyncExitStack, count: int) -> list[Link]:
    """On one gRPC stream, so that they cost no more than their decoders."""
    call = grpc_call(await stack.enter_async_context(grpc.aio.insecure_channel(server.address)))
    return [GrpcLink(call, i + 1) for i in range(count)]


async def _growth_mb(server: Server, connect: Connect, count: int, audio: bytes) -> float:
    async with AsyncExitStack() as stack:
        before = server.resident_bytes()
        for link in await connect(server, stack, count):
            for at in range(0, len(audio), CHUNK_BYTES):
                await link.send(audio[at : at + CHUNK_BYTES])
                await link.receive()
        return (server.resident_bytes() - before) / 1e6


def measure_memory(
    start: Callable[[], AbstractContextManager[Server]], clip: Clip, count: int
) -> Findings:
    audio = read_samples(str(clip.path))[: _CHUNKS * CHUNK_BYTES]
    cases: dict[str, tuple[Connect, bytes]] = {
        "WebSockets with no audio yet": (_sockets, b""),
        "WebSockets with their decoders": (_sockets, audio),
        "The decoders alone": (_sequences, audio),
    }
    growth = {}
    for name, (connect, heard) in cases.items():
        with start() as server:
            server.transcribe([clip])
            growth[name] = asyncio.run(_growth_mb(server, connect, count, heard))
    silent, both, decoders = growth.values()
    cost = max(silent, both - decoders)
    blocks = [
        table([{f"{count:,} streams": name, "MB": f"{mb:.1f}"} for name, mb in growth.items()]),
        f"Beyond the decoders: {cost:.1f} MB. Target, under {TARGET_MB} MB for 1,000: "
        f"{verdict(cost * 1000 / count < TARGET_MB)}.",
    ]
    return Findings("Memory", blocks, {"sockets": count, "growth_mb": growth, "cost_mb": cost})
