"""Runs the examples of the manual."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PORTS = {"8000": "HTTP", "8001": "gRPC", "8002": "metrics", "2700": "Vosk", "10300": "Wyoming"}


def run_example(page, server, cwd=None):
    """Runs the Python blocks of docs/PAGE as one script against the server. Gives its output."""
    text = (ROOT / "docs" / page).read_text()
    script = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    assert script, f"{page} has no example"
    script = re.sub(
        r"(?:127\.0\.0\.1|localhost):(\d+)",
        lambda found: server.address_of(PORTS[found[1]]),
        script,
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=cwd or ROOT,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
