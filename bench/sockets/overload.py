"""Three times as many callers as one core can serve."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict

from bench.corpus import Clip
from bench.report import Findings, table, verdict
from bench.server import Server
from bench.sockets.bounds import FINAL_BOUND_MS, TIMEOUT_SECONDS, holds_finals
from bench.sockets.capacity import PROBE_STREAMS, run_streams
from bench.sockets.loads import LOADERS, Load, Outcome

REFUSAL_BOUND_MS = 50
_WARMUP_SECONDS = 10  # The callers arrive in its first half.


def estimate_capacity(server: Server, clips: Sequence[Clip], seconds: float) -> int:
    """From the share of the core that a few streams take."""
    server.transcribe(clips)
    busy = run_streams(server, "WebSocket", clips, PROBE_STREAMS, seconds).busy
    return round(PROBE_STREAMS / busy)


def _cells(protocol: str, outcome: Outcome) -> dict[str, str]:
    final, refusal = outcome.final_ms["p99"] or 0, outcome.refusal_ms["p99"] or 0
    met = holds_finals(outcome) and 0 < refusal <= REFUSAL_BOUND_MS
    return {
        "Protocol": protocol,
        "Streams carried": f"{outcome.throughput:.0f}",
        "Final p99, ms": f"{final:.0f}",
        "Refusals": str(outcome.refusal_ms["count"]),
        "Refusal p99 / most, ms": f"{refusal:.0f} / {outcome.refusal_ms['max'] or 0:.0f}",
        "Client's lag p99, ms": f"{outcome.send_lag_ms['p99'] or 0:.0f}",
        f"Target, {FINAL_BOUND_MS} and {REFUSAL_BOUND_MS} ms": verdict(met),
    }


def measure_overload(
    start: Callable[[], AbstractContextManager[Server]],
    clips: Sequence[Clip],
    seconds: float,
    capacity: int,
) -> Findings:
    load = Load(clips, 3 * capacity, _WARMUP_SECONDS, 2 * seconds, TIMEOUT_SECONDS)
    outcomes = {}
    for name, loader in LOADERS.items():
        with start() as server:
            server.transcribe(clips)
            outcomes[name] = loader(server, load)
    blocks = [f"{load.streams} callers:", table([_cells(*pair) for pair in outcomes.items()])]
    figures = {name: asdict(outcome) for name, outcome in outcomes.items()}
    return Findings("Overload", blocks, {"callers": load.streams, "protocols": figures})
