"""The cache of graphs and of quantized weights, when something goes wrong with it."""

import contextlib
import os
import signal
import subprocess
import time
import wave
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.faults import DAMAGES, disk_of, read_only
from tests.support.spoken import plain_words


@dataclass
class Job:
    """Transcribes a moment of silence, so that loading the model is most of the work."""

    command: list
    derived: Path

    def start(self, under=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*under, *self.command], text=True, **pipes)

    def run(self, under=()):
        """Gives the log."""
        with self.start(under) as process:
            log = process.communicate()[1]
        assert process.returncode == 0, log
        return log

    def entries(self):
        return list(self.derived.glob("*"))


# The other tests take Whisper's weights, which are quicker to build than a graph.
each_kind = pytest.mark.parametrize("job", ["model_dir", "whisper_dir"], indirect=True)


@pytest.fixture
def job(request, parley, tmp_path, monkeypatch):
    monkeypatch.setenv("PARLEY_CACHE", str(tmp_path / "cache"))
    audio = tmp_path / "silence.wav"
    with wave.open(str(audio), "wb") as out:
        out.setparams((1, 2, 16000, 0, "NONE", ""))
        out.writeframes(bytes(3200))
    model = request.getfixturevalue(getattr(request, "param", "whisper_dir"))
    return Job([parley, "transcribe", "--model", model, audio], tmp_path / "cache/derived")


def is_writing(pid, folder):
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):  # it was closed meanwhile
            writes = descriptor.lstat().st_mode & 0o200
            if writes and descriptor.readlink().parent == folder and descriptor.stat().st_size:
                return True
    return False


def stop_while_writing(job):
    """Gives a process that is stopped with a part of its entry on the disk."""
    for _ in range(20):
        process = job.start()
        with contextlib.suppress(OSError):  # it has ended
            while process.poll() is None and not is_writing(process.pid, job.derived):
                time.sleep(0.001)
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if is_writing(process.pid, job.derived) and not list(job.derived.glob("[!.]*")):
                return process
        process.kill()
        process.communicate()
        for entry in job.entries():
            entry.unlink()
    raise AssertionError("it was never seen writing")


def test_a_killed_build_leaves_nothing(job):
    with stop_while_writing(job) as process:
        process.kill()
    assert list(job.derived.glob("[!.]*")) == []
    job.run()
    assert len(job.entries()) == 1


def test_two_processes_may_build_one_entry_at_once(job):
    with stop_while_writing(job) as first:
        try:
            assert "cannot" not in job.run()
            (entry,) = job.derived.glob("[!.]*")
            whole = entry.read_bytes()
        finally:
            first.send_signal(signal.SIGCONT)
        log = first.communicate()[1]
    assert (first.returncode, "cannot" in log) == (0, False)
    assert job.entries() == [entry]
    assert entry.read_bytes() == whole


@each_kind
def test_a_damaged_entry_is_rebuilt(job):
    job.run()
    (entry,) = job.entries()
    whole = entry.read_bytes()
    for damage in ("flipped", "cut"):
        DAMAGES[damage](entry)
        job.run()
        assert entry.read_bytes() == whole, damage


@each_kind
def test_a_full_disk_only_costs_time(job, sample):
    job.command[-1] = sample.path
    with job.start(disk_of(1_000_000)) as process:
        words, log = process.communicate()
    assert (process.returncode, plain_words(words)) == (0, sample.text)
    assert "File too large" in log
    assert job.entries() == []


def test_a_read_only_cache_is_read_and_otherwise_done_without(job):
    job.run()
    with read_only(job.derived.parent) as under:
        assert "cannot" not in job.run(under)
    DAMAGES["flipped"](job.entries()[0])
    with read_only(job.derived.parent) as under:
        assert "Permission denied" in job.run(under)
