"""What every part of the speech benchmark is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.engines import Engine, Parley, Vosk


@dataclass(frozen=True)
class Settings:
    program: Path
    model: Path
    data: Path
    cache: Path
    engines: Sequence[str]
    first: int | None
    repeats: int
    blas_kernel: str | None
    live_seconds: float
    long_hours: float
    plot: Path

    def parley(self, model: Path, phrases: Path | None = None) -> list[Engine]:
        precisions = [name for name in ("fp32", "int8") if name in self.engines]
        return [Parley(self.program, model, precision, phrases) for precision in precisions]

    def vosk(self, model: Path, phrases: Path | None = None) -> list[Engine]:
        modes = [False, True] if "vosk" in self.engines else []
        return [Vosk(model, reuse, phrases) for reuse in modes]
