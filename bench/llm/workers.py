"""Starts each engine in a process of its own, on the same cores."""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from bench.options import ROOT
from bench.process import BenchError, machine_limits, on_cores

type Reply = dict[str, Any]

PEER_FORMAT = {"fp32": "F32", "int8": "Q8_0", "int4": "Q4_0"}
_GGUF_VERSION = 1


class Worker:
    """A process that answers each line of JSON with another, and sleeps in between."""

    def __init__(self, name: str, threads: int, command: Sequence[object]) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        # Settings of the machine must not hold back the peer's threads.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
        self._process = subprocess.Popen(
            on_cores(threads, command),
            cwd=ROOT,
            env=env | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's, which neither engine uses.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            encoding="utf-8",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def ask(self, op: str, **fields: object) -> Reply:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps({"op": op} | fields), file=self._process.stdin, flush=True)
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()[-600:]
        raise BenchError(f"{self._name} ended with status {status}: {log}")


def vector_extensions(system_info: str) -> list[str]:
    """From llama.cpp's own report. A build without AVX2 would be no fair peer."""
    found = re.findall(r"\b((?:AVX|AMX)\w*) = 1", system_info)
    if "AVX2" not in found:
        raise BenchError(f"llama.cpp was built without AVX2; build it for this CPU: {system_info}")
    return found


@dataclass(frozen=True)
class Setup:
    programs: Path
    peer_python: Path | None
    model: Path
    large_model: Path | None
    media_model: Path | None
    media: Path
    text: Path | None
    cache: Path  # Of llama.cpp's files.
    scratch: Path
    threads: Sequence[int]
    repeats: int
    perplexity_tokens: int

    def for_each_model(self) -> list[Self]:
        """The larger model runs only with the most threads."""
        if self.large_model is None:
            return [self]
        return [self, replace(self, model=self.large_model, threads=[max(self.threads)])]

    def parley(
        self,
        precision: str,
        threads: int,
        *,
        drafted: bool = False,
        cache: str = "weights",
        model: Path | None = None,
    ) -> Worker:
        model, draft = (self.large_model, [self.model]) if drafted else (model or self.model, [])
        arguments = [threads, model, precision, self.scratch / cache, *draft]
        return Worker("Parley", threads, [self.programs / "llm_driver", *arguments])

    def peer(self, precision: str, threads: int) -> Worker:
        return self._peer_on(self._gguf(PEER_FORMAT[precision]), threads)

    def describe_peer(self) -> str:
        with self._peer_on(Path(), 1) as peer:
            about = peer.ask("describe")
        extensions = ", ".join(vector_extensions(about["system"]))
        return f"llama-cpp-python {about['version']} ({about['compiler']}; {extensions})"

    def limits(self, threads: int, size: int) -> Reply:
        return machine_limits(self.programs / "machine_limits", threads, size)

    def _peer_on(self, file: Path, threads: int) -> Worker:
        command = [self.peer_python, "-m", "bench.llm.llama_worker", threads, file]
        return Worker("llama.cpp", threads, command)

    def _gguf(self, kind: str) -> Path:
        sources = [self.model / "config.json", *sorted(self.model.glob("*.safetensors"))]
        stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime) for file in sources]
        pins = (ROOT / "bench/llm/requirements.txt").read_text()
        key = hashlib.sha256(repr((_GGUF_VERSION, stamps, pins)).encode()).hexdigest()[:16]
        path = self.cache / f"{key}-{kind}.gguf"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as folder:
                unfinished = Path(folder) / path.name
                with self._peer_on(unfinished, max(self.threads)) as peer:
                    if kind == "F32":
                        peer.ask("convert", folder=str(self.model))
                    else:
                        peer.ask("quantize", source=str(self._gguf("F32")), kind=kind)
                unfinished.rename(path)
        return path
