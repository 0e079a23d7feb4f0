"""Five times as many callers as one core can serve, all at once, at a fresh server."""

import functools
from collections.abc import Sequence
from dataclasses import asdict

from bench.corpus import Clip
from bench.report import Findings, table, verdict
from bench.sockets.bounds import (
    FINAL_BOUND_MS,
    LEAST_ADMITTED,
    TIMEOUT_SECONDS,
    Start,
    holds_finals,
    most_that_hold,
)
from bench.sockets.loads import LOADERS, Load, Outcome

_WARMUP_SECONDS = 1  # The callers arrive in its first half.


def measure_burst(start: Start, clips: Sequence[Clip], seconds: float, estimate: int) -> Findings:
    def play(protocol: str, callers: int, admission: bool) -> Outcome:
        with start(admission=admission) as server:
            load = Load(clips, callers, _WARMUP_SECONDS, 2 * seconds, TIMEOUT_SECONDS)
            return LOADERS[protocol](server, load)

    def holds(protocol: str, callers: int) -> bool:
        return holds_finals(play(protocol, callers, False))

    rows, figures = [], {}
    for protocol in LOADERS:
        outcome = play(protocol, 5 * estimate, True)
        carried = round(outcome.throughput)
        capacity = most_that_hold(carried, functools.partial(holds, protocol))
        figures[protocol] = {**asdict(outcome), "capacity": capacity}
        rows.append(
            {
                "Protocol": protocol,
                "Streams carried": str(carried),
                "Capacity": str(capacity),
                "Final p99, ms": f"{outcome.final_ms['p99'] or 0:.0f}",
                "Target": verdict(holds_finals(outcome) and carried >= LEAST_ADMITTED * capacity),
            }
        )
    heading = (
        f"{5 * estimate} callers within {_WARMUP_SECONDS / 2} s. Target: {LEAST_ADMITTED:.0%} of "
        f"the capacity, with finals within {FINAL_BOUND_MS} ms."
    )
    return Findings("A burst at a fresh server", [heading, table(rows)], figures)
