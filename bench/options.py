"""What the commands of all benchmarks share."""

import argparse
import math
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

PathFlag = tuple[str, Path | str | None, str]  # the flag, its default and its meaning

_env = os.environ.get
PROGRAM: PathFlag = ("--program", _env("PARLEY_BIN", ROOT / "build/bin/parley"), "the program")
DATA: PathFlag = ("--data", _env("PARLEY_TEST_DATA", ROOT.parent / "shared/data"), "the recordings")
SPEECH_MODEL: PathFlag = ("--model", _env("PARLEY_TEST_MODEL"), "the small English model's folder")
LLM: PathFlag = ("--llm", _env("PARLEY_TEST_LLM"), "SmolLM2-135M-Instruct's folder")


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


def add_paths(parser: argparse.ArgumentParser, benchmark: str, paths: Sequence[PathFlag]) -> None:
    """Adds --json, for the benchmark's results, and then the paths."""
    results = (
        "--json",
        ROOT / f"build/bench/{benchmark}.json",
        "the file that receives the results",
    )
    for flag, default, meaning in [results, *paths]:
        parser.add_argument(
            flag, type=Path, default=default, metavar="PATH", help=f"{meaning} (%(default)s)"
        )


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", action="store_true", help="run nothing; print the results that --json holds"
    )
