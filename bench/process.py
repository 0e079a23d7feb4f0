"""Measures a whole process as the kernel accounts for it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# Linux starts a child's peak memory at its parent's, so the parent must be a small process.
_LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print([used.ru_utime + used.ru_stime, used.ru_maxrss * 1024], file=report)
code = os.waitstatus_to_exitcode(status)
sys.exit(code if code >= 0 else 128 - code)
"""


class BenchError(RuntimeError):
    """A measurement could not be made."""


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float  # User and system, of all threads.
    peak_bytes: int  # Resident, mapped files included.


def measure(command: Sequence[str | Path], env: Mapping[str, str]) -> tuple[Usage, str]:
    """Runs the command to its end, and also returns its standard output."""
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, report.name, *command],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            log = (done.stderr.strip() or done.stdout.strip())[-1000:]
            name = os.path.basename(command[0])
            raise BenchError(f"{name} ended with status {done.returncode}: {log}")
        return Usage(*json.load(report)), done.stdout
