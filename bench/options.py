"""What the commands of all benchmarks share."""

import argparse
import math
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path


def describe_machine() -> str:
    names = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = names[0] if names else platform.machine()
    return (
        f"{processor}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start"
    )


def above_zero(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return float(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def add_paths(
    parser: argparse.ArgumentParser, paths: Sequence[tuple[str, Path | str | None, str]]
) -> None:
    """Each is a flag, its default and its meaning. One is --json, which --report reads."""
    add = parser.add_argument
    add("--report", action="store_true", help="run nothing; print the results that --json holds")
    for flag, default, meaning in paths:
        add(flag, type=Path, default=default, metavar="PATH", help=f"{meaning} (%(default)s)")
