"""A line of progress, in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

BAR_WIDTH = 20
QUIET_SECONDS = 1.0
LINE_WIDTH = 79


@dataclass(frozen=True, slots=True)
class Progress:
    step: str
    fraction: float | None
    """From 0 to 1, or None if the total is not known."""


ProgressOption = bool | Callable[[Progress], object] | None
"""None shows a bar in a terminal or a notebook. A function gets the progress instead."""


class ProgressLine:
    def __init__(self, option: ProgressOption) -> None:
        if option is None:
            option = getattr(sys.stderr, "isatty", bool)() or "ipykernel" in sys.modules
        self._option = option
        self._start = time.monotonic()
        self._shown = False

    def __call__(self, step: str, done: float, total: float) -> None:
        fraction = min(done / total, 1.0) if total else None
        if callable(self._option):
            self._option(Progress(step, fraction))
        elif self._option and (fraction is None or time.monotonic() > self._start + QUIET_SECONDS):
            if fraction is not None:
                step = f"[{'=' * int(fraction * BAR_WIDTH):{BAR_WIDTH}}] {fraction:4.0%} {step}"
            self._write("".join(filter(str.isprintable, step)))
            self._shown = True

    def clear(self) -> None:
        if self._shown:
            self._write("")
            self._shown = False

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    @staticmethod
    def _write(line: str) -> None:
        # Spaces erase the line, since notebooks know no escape code for that.
        print(
            f"\r{line:{LINE_WIDTH}.{LINE_WIDTH}}",
            end="" if line else "\r",
            file=sys.stderr,
            flush=True,
        )
