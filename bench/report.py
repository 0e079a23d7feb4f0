"""Compares Parley with its peers, and writes the results as Markdown and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from bench.measurement import Measurement


@dataclass(frozen=True)
class Target:
    peer: str
    speedup: float
    max_extra_error_points: float | None = None

    def __str__(self) -> str:
        points = self.max_extra_error_points
        accuracy = "" if points is None else f", WER at most {points:g} points higher"
        return f"{self.speedup:g}× {self.peer}{accuracy}"


@dataclass(frozen=True)
class Comparison:
    """One of Parley's rows against the best of a peer's rows, figure by figure."""

    engine: str
    peer: str
    speedup: float
    speedup_with_loading: float
    extra_error_points: float

    def meets(self, target: Target) -> bool:
        points = target.max_extra_error_points
        accurate = points is None or round(self.extra_error_points, 9) <= points
        return accurate and self.speedup >= target.speedup


def compare(ours: Measurement, peers: Sequence[Measurement]) -> Comparison:
    return Comparison(
        ours.engine,
        peers[0].family,
        min(peer.decoding_per_audio_second for peer in peers) / ours.decoding_per_audio_second,
        min(peer.total_per_audio_second for peer in peers) / ours.total_per_audio_second,
        ours.error_percent - min(peer.error_percent for peer in peers),
    )


@dataclass
class Section:
    title: str
    description: str
    targets: Sequence[Target]
    measurements: list[Measurement] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def comparisons(self) -> list[Comparison]:
        families: dict[str, list[Measurement]] = {}
        for measurement in self.measurements:
            families.setdefault(measurement.family, []).append(measurement)
        ours = families.pop("Parley", [])
        return [compare(row, peers) for peers in families.values() for row in ours]

    def verdicts(self, target: Target) -> dict[str, bool]:
        return {c.engine: c.meets(target) for c in self.comparisons() if c.peer == target.peer}

    def to_json(self) -> dict[str, object]:
        derived = ("decoding_per_audio_second", "total_per_audio_second", "error_percent")
        return asdict(self) | {
            "measurements": [
                asdict(row) | {name: getattr(row, name) for name in derived}
                for row in self.measurements
            ],
            "comparisons": [asdict(comparison) for comparison in self.comparisons()],
            "targets": [asdict(target) | {"met": self.verdicts(target)} for target in self.targets],
        }

    def to_markdown(self) -> str:
        blocks = [
            f"### {self.title}",
            self.description,
            table([_measurement_cells(row) for row in self.measurements]),
            table([_comparison_cells(row) for row in self.comparisons()]),
            table([self._target_cells(target) for target in self.targets]),
            *(f"{name} failed: {' '.join(why.split())}" for name, why in self.failures.items()),
        ]
        return "\n\n".join(filter(None, blocks))

    def _target_cells(self, target: Target) -> dict[str, str]:
        verdicts = self.verdicts(target).items()
        result = "; ".join(f"{name}: {verdict(met)}" for name, met in verdicts)
        return {"Target": str(target), "Result": result or "not measured"}


@dataclass(frozen=True)
class Findings:
    """The results of a part that is no table of engines."""

    title: str
    blocks: Sequence[str]  # Markdown.
    figures: Mapping[str, object]
    failures: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, object]:
        return {"title": self.title, "failures": self.failures, **self.figures}

    def to_markdown(self) -> str:
        failed = (f"{name} failed: {' '.join(why.split())}" for name, why in self.failures.items())
        return "\n\n".join(filter(None, [f"### {self.title}", *self.blocks, *failed]))


def verdict(met: bool) -> str:
    return "met" if met else "NOT met"


def _measurement_cells(row: Measurement) -> dict[str, str]:
    return {
        "Engine": row.engine,
        "Decoding, CPU s per audio s": f"{row.decoding_per_audio_second:.4f}",
        "With loading": f"{row.total_per_audio_second:.4f}",
        "Loading, CPU s": f"{row.loading_seconds:.2f}",
        "First start, CPU s": f"{row.first_start_seconds:.2f}",
        "WER, %": f"{row.error_percent:.2f} ({row.errors}/{row.words})",
        "Peak memory, MB": f"{row.peak_bytes / 1e6:.0f}",
        "OpenBLAS kernels": row.blas_kernel,
    }


def _comparison_cells(row: Comparison) -> dict[str, str]:
    return {
        "Comparison": f"{row.engine} against {row.peer}",
        "Times as fast": f"{row.speedup:.2f}",
        "With loading": f"{row.speedup_with_loading:.2f}",
        "WER difference, points": f"{row.extra_error_points:+.2f}",
    }


def table(rows: Sequence[dict[str, str]]) -> str:
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
