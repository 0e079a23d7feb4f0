"""The two engines as commands, and the set-ups of the peer."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.process import capture, check

_SCRIPTS = Path(__file__).with_name("peer")


@dataclass(frozen=True)
class Engine:
    name: str
    command: Sequence[str | Path]  # Takes WAV files, and prints a JSON line for each.


def _output(*command: str | Path) -> str:
    done = capture(command)
    check(done, command[0])
    return done.stdout


@dataclass(frozen=True)
class Setup:
    program: Path
    peer_python: Path
    scratch: Path
    threads: int
    beam: int
    precision: str

    def fetch(self, source: str) -> Path:
        print(f"Finding {source}", file=sys.stderr, flush=True)
        return Path(_output(self.program, "pull", source).rstrip("\n"))

    def parley(self, name: str, checkpoint: Path) -> Engine:
        command: list[str | Path] = [self.program, "transcribe", "--format", "json"]
        command += ["--model", checkpoint, "--precision", self.precision, "--language", "en"]
        return Engine(name, [*command, f"--threads={self.threads}", f"--beam-size={self.beam}"])

    def convert(self, checkpoint: Path) -> Path:
        folder = self.scratch / "ctranslate2"
        _output(*self._script("convert.py"), checkpoint, folder)
        return folder

    def peers(self, model: Path, one_file: bool) -> list[list[Engine]]:
        """The set-ups in one group give the same text, so only the fastest need be run in full."""
        # Workers take a file each, so they cannot share one.
        workers = [1] if one_file else sorted({1, self.threads})

        def engine(name: str, count: int, *flags: str) -> Engine:
            threads = self.threads // count
            command = [*self._script("transcribe.py"), "--model", model, f"--beam={self.beam}"]
            command += [f"--workers={count}", f"--cpu-threads={threads}", *flags]
            return Engine(f"{name}, num_workers={count}, cpu_threads={threads}", command)

        plain = [engine("WhisperModel", count, "--context") for count in workers]
        batched = [
            engine(f"BatchedInferencePipeline, batch_size={size}", count, f"--batch={size}")
            for count in workers
            for size in (4, 16)
        ]
        forgetful = [[engine("WhisperModel without the previous text", 1)]] if one_file else []
        return [plain, *forgetful, batched]

    def normalize(self, texts: Mapping[str, str]) -> dict[str, str]:
        file = self.scratch / "texts.json"
        file.write_text(json.dumps(texts))
        return dict(json.loads(_output(*self._script("normalize.py"), file)))

    def describe_peer(self) -> str:
        code = "import ctranslate2 as c, faster_whisper as f; print(f.__version__, c.__version__)"
        peer, library = _output(self.peer_python, "-P", "-c", code).split()
        return f"faster-whisper {peer} on CTranslate2 {library}"

    def _script(self, name: str) -> list[str | Path]:
        return [self.peer_python, "-P", _SCRIPTS / name]
