"""Judges Parley against the peer's rows, and writes the tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from bench.report import Findings, Target, table, verdict

EXTRA_ERROR_POINTS = 0.3
TARGET = Target("faster-whisper", 1.3, EXTRA_ERROR_POINTS)


@dataclass(frozen=True)
class Row:
    engine: str
    audio_seconds: float
    loading_seconds: float
    total_seconds: float
    cpu_seconds: float
    peak_bytes: int
    errors: int
    words: int
    texts: Mapping[str, str] = field(default_factory=dict)  # By recording, as written.

    @property
    def seconds(self) -> float:
        return self.total_seconds - self.loading_seconds

    @property
    def error_percent(self) -> float:
        return 100 * self.errors / self.words

    def cells(self) -> dict[str, str]:
        return {
            "Engine": self.engine,
            "Decoding, s": f"{self.seconds:.1f}",
            "Times real time": f"{self.audio_seconds / self.seconds:.1f}",
            "Loading, s": f"{self.loading_seconds:.2f}",
            "CPU in all, s": f"{self.cpu_seconds:.1f}",
            "WER, %": f"{self.error_percent:.2f} ({self.errors}/{self.words})",
            "Peak memory, MB": f"{self.peak_bytes / 1e6:.0f}",
        }


def choose_rival(ours: Row, peers: Sequence[Row]) -> Row:
    """The fastest row that is about as accurate as the peer's best one, or as Parley."""
    bar = max(ours.error_percent, min(row.error_percent for row in peers)) + EXTRA_ERROR_POINTS
    comparable = (row for row in peers if round(row.error_percent - bar, 9) <= 0)
    return min(comparable, key=lambda row: row.seconds)


def compare(title: str, description: str, ours: Row, peers: Sequence[Row]) -> Findings:
    rival = choose_rival(ours, peers)
    speedup = rival.seconds / ours.seconds
    extra = ours.error_percent - min(row.error_percent for row in peers)
    met = speedup >= TARGET.speedup and round(extra, 9) <= EXTRA_ERROR_POINTS
    summary = {
        "Against": rival.engine,
        "Times as fast": f"{speedup:.2f}",
        "With loading": f"{rival.total_seconds / ours.total_seconds:.2f}",
        "WER above the peer's lowest, points": f"{extra:+.2f}",
        f"Target: {TARGET}": verdict(met),
    }
    rows = tabulate(title, description, [ours, *peers])
    figures = {"rival": rival.engine, "speedup": speedup, "extra_error_points": extra, "met": met}
    return Findings(title, [*rows.blocks, table([summary])], {**rows.figures, **figures})


def tabulate(title: str, description: str, rows: Sequence[Row]) -> Findings:
    blocks = [description, table([row.cells() for row in rows])]
    return Findings(title, blocks, {"rows": [asdict(row) for row in rows]})
