"""Three times as many callers as one core can serve."""

import asyncio
import time
from collections.abc import Sequence

from bench.corpus import Clip
from bench.report import Findings, table, verdict
from bench.server import Server
from bench.sockets.capacity import PROBE_STREAMS, Latencies, run_streams
from bench.sockets.links import PROTOCOLS, Opener, RefusedError
from bench.vosk_live import CHUNK_SECONDS, Schedule, percentiles, read_samples

FINAL_BOUND_MS = 500
REFUSAL_BOUND_MS = 50
_RETRY_SECONDS = 5


async def _crowd(
    server: Server, opener: Opener, schedule: Schedule, callers: int
) -> tuple[int, Latencies, list[float]]:
    """The streams admitted, their latencies, and the time of each refusal."""
    latencies = Latencies(warmup=0)
    refusals: list[float] = []
    origin = time.monotonic()

    async def call(caller: int) -> bool:
        chunks = list(schedule.chunks(caller, callers))
        while chunks:
            await asyncio.sleep(origin + chunks[0].due - time.monotonic())
            async with opener(server, caller) as link:
                began = time.monotonic()
                try:
                    await link.send(chunks[0].audio)
                    await link.receive()
                except RefusedError:
                    refusals.append(time.monotonic() - began)
                else:
                    await latencies.play(link, chunks[1:], origin)
                    return True
            chunks = chunks[round(_RETRY_SECONDS / CHUNK_SECONDS) :]
        return False

    admitted = await asyncio.gather(*map(call, range(callers)))
    return sum(admitted), latencies, refusals


def estimate_capacity(server: Server, clips: Sequence[Clip], seconds: float) -> int:
    """From the share of the core that a few streams take."""
    server.transcribe(clips)
    schedule = Schedule([read_samples(str(clip.path)) for clip in clips], seconds / 5, seconds)
    busy = asyncio.run(run_streams(server, PROTOCOLS["WebSocket"], schedule, PROBE_STREAMS)).busy
    return round(PROBE_STREAMS / busy)


def measure_overload(
    server: Server, clips: Sequence[Clip], seconds: float, capacity: int
) -> Findings:
    server.transcribe(clips)
    recordings = [read_samples(str(clip.path)) for clip in clips]
    callers = 3 * capacity
    rows, figures = [], {}
    for name, opener in PROTOCOLS.items():
        schedule = Schedule(recordings, 2 * _RETRY_SECONDS, 2 * seconds)
        admitted, latencies, refusals = asyncio.run(_crowd(server, opener, schedule, callers))
        final, refusal = percentiles(latencies.final), percentiles(refusals)
        final_ms, refusal_ms = final["p99"] or 0, refusal["p99"] or 0
        figures[name] = {"admitted": admitted, "final_ms": final, "refusal_ms": refusal}
        met = 0 < final_ms <= FINAL_BOUND_MS and 0 < refusal_ms <= REFUSAL_BOUND_MS
        slowest_ms = 1000 * max(refusals, default=0)
        rows.append(
            {
                "Protocol": name,
                "Callers": str(callers),
                "Admitted": str(admitted),
                "Final p99, ms": f"{final_ms:.0f}",
                "Refusals": str(len(refusals)),
                "Refusal p99 / most, ms": f"{refusal_ms:.0f} / {slowest_ms:.0f}",
                f"Target, {FINAL_BOUND_MS} and {REFUSAL_BOUND_MS} ms": verdict(met),
            }
        )
    return Findings("Overload", [table(rows)], {"callers": callers, "protocols": figures})
