"""The JSON file that keeps the latest result of each part of a benchmark."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.process import BenchError
from bench.report import Findings, Section
from tests.models import tools


@dataclass(frozen=True)
class ResultFile:
    path: Path
    version: int
    order: Sequence[str]

    def _read(self) -> dict[str, Any]:
        """The parts of earlier runs, by name. A file of another version is started afresh."""
        try:
            document = json.loads(self.path.read_text(encoding="utf-8"))
            return dict(document["parts"]) if document["version"] == self.version else {}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}

    def print(self, names: Sequence[str]) -> None:
        parts = [part for name, part in self._read().items() if name in names]
        if not parts:
            raise BenchError(f"{self.path} has no results for these parts; run them first")
        print(*dict.fromkeys(part["machine"] for part in parts), sep="\n\n")
        print("", *(part["markdown"] for part in parts), sep="\n\n")

    def publish(self, name: str, findings: Findings | Section, machine: str) -> bool:
        """Prints and stores a part's results. Returns whether all of it ran."""
        markdown = findings.to_markdown()
        print(f"\n{markdown}", flush=True)
        self.store(name, findings.to_json() | {"machine": machine, "markdown": markdown})
        return not findings.failures

    def store(self, name: str, result: dict[str, object]) -> None:
        parts = self._read() | {name: result}
        ordered = {name: parts[name] for name in self.order if name in parts}
        document = {"version": self.version, "parts": ordered}
        tools.write(self.path, json.dumps(document, indent=2) + "\n")
