"""Plays real-time streams in each protocol, on one schedule and with a connection for each."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from bench.corpus import Clip
from bench.server import MODEL, Server
from bench.sockets.links import Link, RefusedError, vosk_link
from bench.vosk_live import (
    BYTES_PER_SECOND,
    CHUNK_SECONDS,
    Chunk,
    Schedule,
    percentiles,
    read_samples,
)

_RETRY_SECONDS = 5
_MOST_CONNECTIONS = 1000  # of `parley bench`


@dataclass(frozen=True)
class Load:
    clips: Sequence[Clip]
    streams: int
    warmup: float
    duration: float
    timeout: float  # An answer this late ends the run.
    model: str = MODEL
    # Over WebSockets, each caller arrives this long after the one before.
    spacing: float = 0


@dataclass(frozen=True)
class Outcome:
    """The fields mean what they do in the JSON of `parley bench`."""

    seconds: float
    throughput: float
    errors: int
    partial_ms: Mapping[str, Any]
    final_ms: Mapping[str, Any]
    refusal_ms: Mapping[str, Any]
    send_lag_ms: Mapping[str, Any]


def _load_grpc(server: Server, load: Load) -> Outcome:
    """By `parley bench`, since Python's gRPC client cannot keep the pace of a few hundred calls."""
    flags = {
        "streams": load.streams,
        "connections": min(load.streams, _MOST_CONNECTIONS),
        "warmup-secs": load.warmup,
        "duration-secs": load.duration,
        "timeout-secs": load.timeout,
    }
    run = server.load(load.clips, flags)
    return Outcome(**{field.name: run[field.name] for field in fields(Outcome)})


def _delayed(schedule: Schedule, caller: int, load: Load) -> list[Chunk]:
    chunks = schedule.chunks(caller, load.streams)
    later = (chunk._replace(due=chunk.due + caller * load.spacing) for chunk in chunks)
    return [chunk for chunk in later if chunk.due < load.warmup + load.duration]


class _SocketRun:
    """Its times are in seconds, from the moment at which a chunk's last sample is spoken."""

    def __init__(self, server: Server, load: Load) -> None:
        self.server = server
        self.load = load
        self.partial: list[float] = []
        self.final: list[float] = []
        self.refusal: list[float] = []
        self.send_lag: list[float] = []
        self.audio_seconds = 0.0
        recordings = [read_samples(str(clip.path)) for clip in load.clips]
        schedule = Schedule(recordings, load.warmup, load.duration)
        self.callers = [_delayed(schedule, i, load) for i in range(load.streams)]
        self.admitted = 0
        self.origin = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self.origin

    async def play(self, link: Link, chunks: Iterable[Chunk]) -> None:
        sent: asyncio.Queue[tuple[float, bytes | None] | None] = asyncio.Queue()

        async def speak() -> None:
            for chunk in chunks:
                await asyncio.sleep(chunk.due - self.now())
                if chunk.due >= self.load.warmup:
                    self.send_lag.append(self.now() - chunk.due)
                for audio in [chunk.audio, None] if chunk.last else [chunk.audio]:
                    sent.put_nowait((chunk.due, audio))
                    await link.send(audio)
            sent.put_nowait(None)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(speak())
            while message := await sent.get():
                due, audio = message
                await link.receive()
                latency = self.now() - due
                if due >= self.load.warmup:
                    (self.final if audio is None else self.partial).append(latency)
                    self.audio_seconds += len(audio or b"") / BYTES_PER_SECOND
                if latency > self.load.timeout:
                    raise TimeoutError

    async def call(self, chunks: Sequence[Chunk]) -> None:
        """Connects a chunk's time before its first chunk is due, and again after a refusal."""
        for at in range(0, len(chunks), round(_RETRY_SECONDS / CHUNK_SECONDS)):
            first = chunks[at]
            await asyncio.sleep(first.due - CHUNK_SECONDS - self.now())
            async with vosk_link(self.server, 0, self.load.model) as link:
                await asyncio.sleep(first.due - self.now())
                try:
                    await link.send(first.audio)
                    await link.receive()
                except RefusedError:
                    self.refusal.append(self.now() - first.due)
                else:
                    self.admitted += 1
                    return await self.play(link, chunks[at + 1 :])

    async def run(self) -> Outcome:
        timeouts = 0
        try:
            async with asyncio.TaskGroup() as tasks:
                for chunks in self.callers:
                    tasks.create_task(self.call(chunks))
        except* TimeoutError as late:
            timeouts = len(late.exceptions)
        seconds = min(max(self.now() - self.load.warmup, 0), self.load.duration)
        return Outcome(
            seconds=seconds,
            throughput=self.audio_seconds / seconds if seconds else 0,
            errors=timeouts + len(self.refusal),
            partial_ms=percentiles(self.partial),
            final_ms=percentiles(self.final),
            refusal_ms=percentiles(self.refusal),
            send_lag_ms=percentiles(self.send_lag),
        )


def load_sockets(server: Server, loads: Sequence[Load]) -> list[tuple[int, Outcome]]:
    """Plays the loads together. Gives for each how many callers were admitted, and its outcome."""

    async def together() -> list[tuple[int, Outcome]]:
        runs = [_SocketRun(server, load) for load in loads]
        outcomes = await asyncio.gather(*(run.run() for run in runs))
        return [(run.admitted, outcome) for run, outcome in zip(runs, outcomes, strict=True)]

    # A full collection stops the client for up to 0.1 s, which would count as the server's latency.
    gc.collect()
    gc.disable()
    try:
        return asyncio.run(together())
    finally:
        gc.enable()


LOADERS: dict[str, Callable[[Server, Load], Outcome]] = {
    "gRPC": _load_grpc,
    "WebSocket": lambda server, load: load_sockets(server, [load])[0][1],
}
