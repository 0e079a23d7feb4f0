"""Finds processes."""

from contextlib import suppress
from pathlib import Path


def children(pid: int | str) -> list[Path]:
    """The /proc folders of a process's children."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (folder / "stat").read_text().rpartition(")")[2].split()[1] == str(pid):
                found.append(folder)
    return found
