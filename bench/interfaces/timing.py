"""Times one piece of work through several interfaces, which take turns."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import median

from bench.report import Findings, table, verdict
from bench.server import Server

MAX_RATIO = 1.3
MAX_RATIO_WITH_DRAFTS = 2

# Does the work once, and returns its result. The number is new each time, to miss all caches.
type Call = Callable[[int], str]
_numbers = itertools.count(100)


@dataclass(frozen=True)
class Timing:
    work: str
    interface: str
    cpu_ms: float
    wall_ms: float
    ratio: float  # Of the CPU time, to the cheapest interface's.
    result: str


def time_calls(server: Server, work: str, calls: Mapping[str, Call], rounds: int) -> list[Timing]:
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in calls}
    results = {}
    next(iter(calls.values()))(next(_numbers))
    for _ in range(rounds):
        for name, call in calls.items():
            server.wait_until_idle()
            cpu, began = server.cpu_seconds(), time.perf_counter()
            results[name] = call(next(_numbers))
            wall = time.perf_counter() - began
            server.wait_until_idle()
            runs[name].append((1000 * (server.cpu_seconds() - cpu), 1000 * wall))
    medians = {name: [median(each) for each in zip(*runs[name], strict=True)] for name in calls}
    cheapest = min(cpu for cpu, _ in medians.values())
    return [
        Timing(work, name, cpu, wall, cpu / cheapest, results[name])
        for name, (cpu, wall) in medians.items()
    ]


def summarize(title: str, timings: Sequence[Timing], drafting: Sequence[str] = ()) -> Findings:
    """The `drafting` interfaces decode the audio again for each partial result."""
    rows = []
    for timing in timings:
        bound = MAX_RATIO_WITH_DRAFTS if timing.interface in drafting else MAX_RATIO
        rows.append(
            {
                "Work": timing.work,
                "Interface": timing.interface,
                "Server's CPU, ms": f"{timing.cpu_ms:.1f}",
                "Wall, ms": f"{timing.wall_ms:.1f}",
                "Times the cheapest": f"{timing.ratio:.2f}",
                "Target": f"{bound:g}: {verdict(timing.ratio <= bound)}",
                "Result": timing.result,
            }
        )
    return Findings(title, [table(rows)], {"timings": list(map(asdict, timings))})
