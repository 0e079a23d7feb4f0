"""How many real-time streams one core holds in each protocol."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

from bench.corpus import Clip
from bench.live import BOUND_MS, Run, most_streams
from bench.report import Findings, table, verdict
from bench.server import Server
from bench.sockets.links import PROTOCOLS, Opener
from bench.sockets.loads import LOADERS, Load
from bench.vosk_live import CHUNK_BYTES, read_samples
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


def run_streams(
    server: Server, protocol: str, clips: Sequence[Clip], streams: int, seconds: float
) -> Run:
    load = Load(clips, streams, seconds / 5, seconds, _TIMEOUT_SECONDS)
    cpu = server.cpu_seconds()
    run = LOADERS[protocol](server, load)
    busy = (server.cpu_seconds() - cpu) / (load.warmup + run.seconds)
    return Run(streams, run.partial_ms, run.final_ms, run.errors, busy)


def measure_capacity(server: Server, clips: Sequence[Clip], seconds: float) -> Findings:
    """The protocols take turns at each load, so that a change in the machine's speed hits both."""
    references = {clip.name: clip.text for clip in clips}
    errors = {
        name: count_errors(references, asyncio.run(_transcribe(server, opener, clips))).percent
        for name, opener in PROTOCOLS.items()
    }
    runs: dict[str, list[Run]] = {name: [] for name in PROTOCOLS}

    def take_turns(streams: int) -> list[Run]:
        for name in PROTOCOLS:
            runs[name].append(run_streams(server, name, clips, streams, seconds))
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
