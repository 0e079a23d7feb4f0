"""Runs other programs than Parley, such as the build tools."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path


def run(*command, stdin=b"", status=0, **env):
    """Checks the exit status. `env` adds variables."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=os.environ | env, timeout=1800, check=False
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stdout + done.stderr
    return done


def children(pid):
    """The /proc folders of a process's children."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (folder / "stat").read_text().rpartition(")")[2].split()[1] == str(pid):
                found.append(folder)
    return found
