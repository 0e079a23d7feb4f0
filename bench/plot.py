"""The plot of latency against live streams."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

type Curve = Sequence[tuple[int, Mapping[str, float]]]


def draw_latency(curves: Mapping[str, Curve], bound_ms: float, path: Path) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for colour, (engine, curve) in enumerate(curves.items()):
        streams = [count for count, _ in curve]
        for name, style in (("p99", "o-"), ("p50", ".:")):
            values = [latency[name] for _, latency in curve]
            axes.plot(streams, values, style, color=f"C{colour}", label=f"{engine} {name}")
    axes.axhline(bound_ms, color="grey", linestyle="--", linewidth=1, label=f"{bound_ms:g} ms")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Real-time streams on one core", ylabel="Final latency, ms")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text, which keeps an SVG small.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "parley"}):
        figure.savefig(path, metadata={"Date": None})
