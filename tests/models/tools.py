"""Runs Kaldi's and OpenFst's programs, and writes the small files that they read."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating]


class ToolError(RuntimeError):
    """A program is missing or failed."""


def find(program: str) -> Path:
    path = shutil.which(program)
    if path is None:
        raise ToolError(f"{program} is not on PATH; ./dev sets up an environment that has it")
    return Path(path)


def run(program: str, *arguments: str | Path, stdin: bytes = b"") -> bytes:
    """Returns the program's standard output."""
    path = find(program)
    # OpenFst loads the lookahead and n-gram types as plug-ins from this folder.
    libraries = [str(path.parent.parent / "lib" / "fst"), os.environ.get("LD_LIBRARY_PATH", "")]
    done = subprocess.run(
        [path, *arguments],
        input=stdin,
        capture_output=True,
        check=False,
        env={
            **os.environ,
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
            "OPENBLAS_NUM_THREADS": "1",
        },
    )
    if done.returncode != 0:
        log = done.stderr.decode(errors="replace")[-3000:]
        raise ToolError(f"{program} ended with status {done.returncode}:\n{log}")
    return done.stdout


def format_array(values: Array) -> str:
    """A vector or a matrix in Kaldi's text form."""
    rows = [" ".join(["%.8g"] * len(row)) % tuple(row) for row in np.atleast_2d(values).tolist()]
    return ("[ " if values.ndim == 1 else "[\n") + "\n".join(rows) + " ]"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_options(path: Path, options: Mapping[str, object]) -> None:
    write(path, "".join(f"--{name}={value}\n" for name, value in options.items()))


def read_options(path: Path) -> dict[str, str]:
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines())
    pairs = (line.removeprefix("--").partition("=") for line in lines if line)
    return {name: value for name, _, value in pairs}
