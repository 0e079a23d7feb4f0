"""A new caller of a span model each second, beside steady callers of the Kaldi model."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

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
from bench.sockets.loads import Load, Outcome, load_sockets

SPAN_MODEL = "span"
LAG_BOUND_MS = 3000
_KALDI_CALLERS = 20
_SPAN_CALLERS = 60
_STEADY_SECONDS = 30  # after the last has arrived


@dataclass(frozen=True)
class _Run:
    admitted: int  # callers of the span model
    kaldi: Outcome
    span: Outcome

    @property
    def lag_ms(self) -> float:
        return float(max(self.span.partial_ms["max"] or 0, self.span.final_ms["max"] or 0))

    @property
    def holds(self) -> bool:
        return holds_finals(self.kaldi) and 0 < self.lag_ms <= LAG_BOUND_MS


def _ramp(start: Start, clips: Sequence[Clip], callers: int, admission: bool) -> _Run:
    seconds = callers + _STEADY_SECONDS
    loads = [
        Load(clips, _KALDI_CALLERS, 0, seconds, TIMEOUT_SECONDS),
        Load(clips, callers, 0, seconds, TIMEOUT_SECONDS, SPAN_MODEL, spacing=1),
    ]
    with start(admission=admission) as server:
        (_, kaldi), (admitted, span) = load_sockets(server, loads)
    run = _Run(admitted, kaldi, span)
    print(f"{admitted} of {callers} callers: {run.lag_ms:.0f} ms", file=sys.stderr, flush=True)
    return run


def _capacity(start: Start, clips: Sequence[Clip], admitted: int) -> int:
    return most_that_hold(admitted, lambda callers: _ramp(start, clips, callers, False).holds)


def measure_ramp(starts: Mapping[str, Start], clips: Sequence[Clip]) -> Findings:
    rows, figures = [], {}
    for name, start in starts.items():
        run = _ramp(start, clips, _SPAN_CALLERS, True)
        capacity = _capacity(start, clips, run.admitted)
        figures[name] = {**asdict(run), "capacity": capacity}
        rows.append(
            {
                "Model": name,
                "Admitted": str(run.admitted),
                "Capacity": str(capacity),
                "Longest lag, ms": f"{run.lag_ms:.0f}",
                "Kaldi's final p99, ms": f"{run.kaldi.final_ms['p99'] or 0:.0f}",
                "Target": verdict(run.holds and run.admitted >= LEAST_ADMITTED * capacity),
            }
        )
    heading = (
        f"{_SPAN_CALLERS} callers beside {_KALDI_CALLERS} of Kaldi. Target: {LEAST_ADMITTED:.0%} "
        f"of the capacity, a lag within {LAG_BOUND_MS} ms, and finals within {FINAL_BOUND_MS} ms."
    )
    return Findings("A ramp of callers", [heading, table(rows)], figures)
