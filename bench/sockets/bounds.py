"""What a server with more callers than it can serve must keep to."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from bench.server import Server
from bench.sockets.loads import Outcome

FINAL_BOUND_MS = 500
LEAST_ADMITTED = 0.7  # of the capacity
TIMEOUT_SECONDS = 10
_STEP = 1.1

Start = Callable[..., AbstractContextManager[Server]]


def holds_finals(outcome: Outcome) -> bool:
    only_refusals = outcome.errors == outcome.refusal_ms["count"]
    return only_refusals and 0 < (outcome.final_ms["p99"] or 0) <= FINAL_BOUND_MS


def most_that_hold(least: int, holds: Callable[[int], bool]) -> int:
    """Tries a tenth more callers until they do not hold."""
    while holds(more := max(round(least * _STEP), least + 1)):
        least = more
    return least
