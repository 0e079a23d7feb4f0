"""Perplexity and divergence from fp32, computed in one way from both engines' logits."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray

from bench.llm.workers import PEER_FORMAT, Setup
from bench.process import BenchError
from bench.report import Findings, table, verdict

type Floats = NDArray[np.float32]

CHUNK = 512
_REFERENCE = "Parley fp32"
_SAME_MODEL = 1e-3  # The most divergence between the two engines' unquantized models.


def reference_prose() -> str:
    """The paragraphs of plain prose in Python's language reference, which comes with Python."""
    blocks = (block for name in sorted(topics) for block in topics[name].split("\n\n"))
    paragraphs = (" ".join(block.split()) for block in blocks if block[:1].isupper())
    prose = (text for text in paragraphs if len(text) > 200 and not set(text) & set("*=|_"))
    return "\n\n".join(dict.fromkeys(prose))


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


@dataclass
class Score:
    tokens: int = 0
    surprise: float = 0
    total_divergence: float = 0

    def add(self, logits: Floats, reference: Floats, targets: list[int]) -> None:
        for start in range(0, len(targets), 4):  # Few rows at a time stay in the cache.
            rows = slice(start, start + 4)
            ours, true = log_softmax(logits[rows]), log_softmax(reference[rows])
            self.surprise -= float(ours[np.arange(len(ours)), targets[rows]].sum())
            self.total_divergence += float((np.exp(true) * (true - ours)).sum())
        self.tokens += len(targets)

    @property
    def perplexity(self) -> float:
        return math.exp(self.surprise / self.tokens)

    @property
    def divergence(self) -> float:
        return self.total_divergence / self.tokens


def _measure(setup: Setup) -> dict[str, Score]:
    threads, file = max(setup.threads), setup.scratch / "logits"
    text = setup.text.read_text(encoding="utf-8") if setup.text else reference_prose()
    with setup.parley("int8", threads) as worker:
        tokens = worker.ask("tokenize", text=text)["tokens"][: setup.perplexity_tokens + 1]
    if len(tokens) <= setup.perplexity_tokens:
        raise BenchError(f"the text has only {len(tokens)} tokens; lower --perplexity-tokens")
    with ExitStack() as stack:
        workers = {}
        for ours, theirs in PEER_FORMAT.items():
            workers[f"Parley {ours}"] = stack.enter_context(setup.parley(ours, threads))
            workers[f"llama.cpp {theirs}"] = stack.enter_context(setup.peer(ours, threads))
        scores = {name: Score() for name in workers}
        for start in range(0, len(tokens) - 1, CHUNK):
            chunk = tokens[start : start + CHUNK + 1]
            for name, worker in workers.items():
                worker.ask("logits", tokens=chunk[:-1], file=str(file))
                logits = np.fromfile(file, np.float32).reshape(len(chunk) - 1, -1)
                file.unlink()
                if name == _REFERENCE:
                    reference = logits
                scores[name].add(logits, reference, chunk[1:])
    return scores


def perplexity(setup: Setup) -> Findings:
    scores = _measure(setup)
    exact = scores[_REFERENCE].perplexity
    targets = {
        "Parley int8": (
            "Within 1% of fp32",
            abs(scores["Parley int8"].perplexity / exact - 1) <= 0.01,
        ),
        "Parley int4": (
            "No worse than Q4_0",
            scores["Parley int4"].perplexity <= scores["llama.cpp Q4_0"].perplexity,
        ),
    }
    results = {name: f"{target}: {verdict(met)}" for name, (target, met) in targets.items()}
    rows = [
        {
            "Engine": name,
            "Perplexity": f"{score.perplexity:.3f}",
            "Over fp32": f"{score.perplexity / exact - 1:+.2%}",
            "Mean KL divergence from fp32": f"{score.divergence:.5f}",
            "Target": results.get(name, ""),
        }
        for name, score in scores.items()
    ]
    source = setup.text.name if setup.text else "Python's language reference"
    text = f"{scores[_REFERENCE].tokens} tokens of {source}, in pieces of {CHUNK}."
    figures = {n: {"perplexity": s.perplexity, "kl": s.divergence} for n, s in scores.items()}
    same = scores["llama.cpp F32"].divergence < _SAME_MODEL
    failures = {} if same else {"The comparison": "the engines disagree without quantization"}
    return Findings("Perplexity", [text, table(rows)], figures, failures)
