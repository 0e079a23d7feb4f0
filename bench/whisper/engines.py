"""The two engines as commands, and the set-ups of the peer."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import corpus
from bench.options import PathFlag
from bench.process import BenchError, output

PEER_PYTHON: PathFlag = (
    "--peer-python",
    os.environ.get("PARLEY_WHISPER_PYTHON"),
    "a Python that has faster-whisper",
)
_PEER_BEAM = 5  # Its default.
_SCRIPTS = Path(__file__).with_name("peer")


@dataclass(frozen=True)
class Engine:
    name: str
    command: Sequence[str | Path]  # Takes WAV files, and prints a JSON line for each.


@dataclass(frozen=True)
class Setup:
    program: Path
    peer_python: Path
    scratch: Path
    threads: int

    def fetch(self, source: str) -> Path:
        print(f"Finding {source}", file=sys.stderr, flush=True)
        return Path(output(self.program, "pull", source).rstrip("\n"))

    def parley(self, name: str, *flags: str | Path) -> Engine:
        command = [self.program, "transcribe", "--format=json", f"--threads={self.threads}", *flags]
        return Engine(name, command)

    def parley_by_default(self, source: str | None) -> Engine:
        """With no setting but the model, if any. A first run downloads what it needs."""
        engine = self.parley(
            f"Parley: {source or 'default'}", *(["--model", source] if source else [])
        )
        output(*engine.command, corpus.blank(self.scratch).path)
        return engine

    def convert(self, checkpoint: Path) -> Path:
        folder = self.scratch / "ctranslate2"
        output(*self._script("convert.py"), checkpoint, folder)
        return folder

    def peers(self, model: Path, one_file: bool, beam: int) -> list[list[Engine]]:
        """The set-ups in one group give the same text, so only the fastest need be run in full."""
        # Workers take a file each, so they cannot share one.
        workers = [1] if one_file else sorted({1, self.threads})

        def engine(name: str, count: int, *flags: str) -> Engine:
            return self._peer(name, model, beam, count, *flags)

        plain = [engine("WhisperModel", count, "--context") for count in workers]
        batched = [
            engine(f"BatchedInferencePipeline, batch_size={size}", count, f"--batch={size}")
            for count in workers
            for size in (4, 16)
        ]
        forgetful = [[engine("WhisperModel without the previous text", 1)]] if one_file else []
        return [plain, *forgetful, batched]

    def peer_by_default(self, name: str, model: Path, files: int) -> Engine:
        """With its own defaults, and its voice detector."""
        title = f"faster-whisper: {name}, beam {_PEER_BEAM}, vad_filter"
        return self._peer(title, model, _PEER_BEAM, min(files, self.threads), "--vad")

    def normalize(self, texts: Mapping[str, tuple[str, str]]) -> dict[str, str]:
        """Takes a language and a text for each name."""
        file = self.scratch / "texts.json"
        file.write_text(json.dumps(texts))
        return dict(json.loads(output(*self._script("normalize.py"), file)))

    def describe_peer(self) -> str:
        code = "import ctranslate2 as c, faster_whisper as f; print(f.__version__, c.__version__)"
        peer, library = output(self.peer_python, "-P", "-c", code).split()
        return f"faster-whisper {peer} on CTranslate2 {library}"

    def _peer(self, name: str, model: Path, beam: int, workers: int, *flags: str) -> Engine:
        threads = self.threads // workers
        command = [*self._script("transcribe.py"), "--model", model, f"--beam={beam}"]
        command += [f"--workers={workers}", f"--cpu-threads={threads}", *flags]
        return Engine(f"{name}, num_workers={workers}, cpu_threads={threads}", command)

    def _script(self, name: str) -> list[str | Path]:
        return [self.peer_python, "-P", _SCRIPTS / name]


def make_setup(
    program: Path, peer_python: Path | None, scratch: Path, threads: int | None
) -> Setup:
    cores = len(os.sched_getaffinity(0))
    if (threads or cores) > cores:
        raise BenchError(f"--threads can be at most {cores}, the number of cores")
    if not program.is_file():
        raise BenchError(f"{program} is missing; run ./dev build")
    if peer_python is None:
        raise BenchError("name faster-whisper's Python with --peer-python, or run ./dev bench")
    return Setup(program.absolute(), peer_python.absolute(), scratch, threads or cores)
