"""Folders that are built once, and the links between them."""

import fcntl
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

STAMP = ".version"


def build_once(folder: Path, version: str, fill: Callable[[Path], None]) -> Path:
    """Has `fill` write a staging folder that then becomes `folder`, unless that is current."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / STAMP).is_file() and (folder / STAMP).read_text() == version:
            return folder
        print(f"Building {folder}", file=sys.stderr, flush=True)
        staging = folder.parent / f".{folder.name}.new"
        stale = folder.parent / f".{folder.name}.old"
        for leftover in (staging, stale):
            shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir()
        fill(staging)
        (staging / STAMP).write_text(version)
        if folder.exists():
            folder.rename(stale)
        staging.rename(folder)
        shutil.rmtree(stale, ignore_errors=True)
    return folder


def link(source: Path, destination: Path) -> None:
    """Links a file, or each file under a folder, so that files can be added beside them."""
    if source.is_dir():
        for child in source.iterdir():
            if child.name != STAMP:
                link(child, destination / child.name)
    else:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.symlink_to(source.resolve(strict=True))
