"""Runs the real Triton that ./dev has put in $PARLEY_TRITON, on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 120


class TritonError(RuntimeError):
    """Triton did not start, or did not stop in good order."""


@dataclass(frozen=True)
class Triton:
    pid: int
    address: str
    log_path: Path

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")


def _free_port() -> int:
    """Triton takes port 0, but does not say which port it got."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def run_triton(
    scratch: Path,
    repository: Path,
    backends: Sequence[Path] = (),
    flags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    launcher: Sequence[str | Path] = (),
    with_cancellations: bool = False,
) -> Iterator[Triton]:
    """`backends` are folders, which join the Python back end's.

    After a cancelled stream, this Triton may never unload that model, whatever its back end. So
    `with_cancellations` lets it run into its time limit when it stops.
    """
    if not os.environ.get("PARLEY_TRITON"):
        raise TritonError("PARLEY_TRITON is not set; use ./dev test triton or ./dev bench protocol")
    home = Path(os.environ["PARLEY_TRITON"])
    (scratch / "backends").mkdir()
    for folder in [home / "pytriton/tritonserver/backends/python", *backends]:
        (scratch / "backends" / folder.name).symlink_to(folder)
    port = _free_port()
    command = [*launcher, home / "tritonserver", f"--model-repository={repository}", *flags]
    command += [f"--backend-directory={scratch / 'backends'}", "--allow-http=false"]
    command += ["--allow-metrics=false", "--grpc-address=127.0.0.1", f"--grpc-port={port}"]
    command += ["--exit-timeout-secs=5"] if with_cancellations else []
    log_path = scratch / "triton.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=scratch,
        )
    triton = Triton(process.pid, f"127.0.0.1:{port}", log_path)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "Started GRPCInferenceService" not in triton.log:
            if process.poll() is not None or time.monotonic() > deadline:
                raise TritonError(f"Triton did not start:\n{triton.log}")
            time.sleep(0.1)
        yield triton
    finally:
        process.terminate()  # It must also stop the processes of its Python back end.
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
    excused = with_cancellations and process.returncode == 1 and "Exit timeout" in triton.log
    if process.returncode != 0 and not excused:
        raise TritonError(f"Triton ended with status {process.returncode}:\n{triton.log[-5000:]}")
