"""Runs other programs than Parley, such as the build tools."""

import os
import subprocess


def run(*command, stdin=b"", status=0, **env):
    """Checks the exit status. `env` adds variables."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=os.environ | env, timeout=1800, check=False
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stdout + done.stderr
    return done
