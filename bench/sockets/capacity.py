"""How many real-time streams one core holds in each protocol."""

import asyncio
import math
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, field
from statistics import median

from bench.corpus import Clip
from bench.live import BOUND_MS, Run, most_streams
from bench.report import Findings, table, verdict
from bench.server import Server
from bench.sockets.links import PROTOCOLS, Link, Opener
from bench.vosk_live import CHUNK_BYTES, Chunk, Schedule, percentiles, read_samples
from bench.word_errors import count_errors

TARGET_RATIO = 0.9
PROBE_STREAMS = 60
_PROBES = 3
_STEP = 1.05
_TIMEOUT_SECONDS = 2


async def _transcribe(server: Server, opener: Opener, clips: Sequence[Clip]) -> dict[str, str]:
    texts = {}
    for number, clip in enumerate(clips):
        audio = read_samples(str(clip.path))
        chunks = [audio[at : at + CHUNK_BYTES] for at in range(0, len(audio), CHUNK_BYTES)]
        async with opener(server, number) as link:
            closed = []
            for chunk in [*chunks, None]:
                await link.send(chunk)
                closed.append(await link.receive())
        texts[clip.name] = " ".join(closed)
    return texts


@dataclass
class Latencies:
    """In seconds, from the moment at which a chunk's last sample is spoken."""

    warmup: float
    timeout: float = math.inf
    partial: list[float] = field(default_factory=list)
    final: list[float] = field(default_factory=list)

    async def play(self, link: Link, chunks: Iterable[Chunk], origin: float) -> None:
        sent: asyncio.Queue[tuple[float, list[float]] | None] = asyncio.Queue()

        async def speak() -> None:
            for chunk in chunks:
                await asyncio.sleep(origin + chunk.due - time.monotonic())
                for audio in [chunk.audio, None] if chunk.last else [chunk.audio]:
                    sent.put_nowait((chunk.due, self.final if audio is None else self.partial))
                    await link.send(audio)
            sent.put_nowait(None)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(speak())
            while message := await sent.get():
                due, series = message
                await link.receive()
                latency = time.monotonic() - origin - due
                if due >= self.warmup:
                    series.append(latency)
                if latency > self.timeout:
                    raise TimeoutError


async def run_streams(server: Server, opener: Opener, schedule: Schedule, streams: int) -> Run:
    latencies = Latencies(schedule.warmup, _TIMEOUT_SECONDS)
    errors = 0
    async with AsyncExitStack() as stack:
        links = [await stack.enter_async_context(opener(server, i)) for i in range(streams)]
        origin, cpu = time.monotonic(), server.cpu_seconds()
        try:
            async with asyncio.TaskGroup() as tasks:
                for stream, link in enumerate(links):
                    tasks.create_task(
                        latencies.play(link, schedule.chunks(stream, streams), origin)
                    )
        except* TimeoutError:
            errors = 1
        busy = (server.cpu_seconds() - cpu) / (time.monotonic() - origin)
    return Run(streams, percentiles(latencies.partial), percentiles(latencies.final), errors, busy)


def measure_capacity(server: Server, clips: Sequence[Clip], seconds: float) -> Findings:
    """The protocols take turns at each load, so that a change in the machine's speed hits both."""
    references = {clip.name: clip.text for clip in clips}
    errors = {
        name: count_errors(references, asyncio.run(_transcribe(server, opener, clips))).percent
        for name, opener in PROTOCOLS.items()
    }
    schedule = Schedule([read_samples(str(clip.path)) for clip in clips], seconds / 5, seconds)
    runs: dict[str, list[Run]] = {name: [] for name in PROTOCOLS}

    def take_turns(streams: int) -> list[Run]:
        for name, opener in PROTOCOLS.items():
            runs[name].append(asyncio.run(run_streams(server, opener, schedule, streams)))
            print(f"{name}: {runs[name][-1]}", file=sys.stderr, flush=True)
        return [series[-1] for series in runs.values()]

    for _ in range(_PROBES):
        take_turns(PROBE_STREAMS)
    busy = {name: median(run.busy for run in series) for name, series in runs.items()}
    streams = 0.8 * PROBE_STREAMS / max(busy.values())
    failures = 0
    while failures < 2:
        failures = 0 if any(run.holds for run in take_turns(round(streams))) else failures + 1
        streams *= _STEP

    most = {name: most_streams(series) for name, series in runs.items()}
    ratio = most["WebSocket"] / max(most["gRPC"], 1)
    rows = [
        {
            "Protocol": name,
            "Streams": str(most[name]),
            f"Core used by {PROBE_STREAMS} streams, %": f"{100 * busy[name]:.1f}",
            "WER, %": f"{errors[name]:.2f}",
        }
        for name in PROTOCOLS
    ]
    blocks = [
        f"The most streams on one core with a p99 final latency within {BOUND_MS} ms:",
        table(rows),
        f"WebSocket over gRPC: {ratio:.2f}. "
        f"Target, {TARGET_RATIO}: {verdict(ratio >= TARGET_RATIO)}.",
    ]
    figures = {name: list(map(asdict, series)) for name, series in runs.items()}
    return Findings("Live streams", blocks, {"runs": figures, "most_streams": most, "wer": errors})
