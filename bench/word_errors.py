"""The word error rate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class WordErrors:
    errors: int
    words: int

    @property
    def percent(self) -> float:
        return 100 * self.errors / self.words


def plain(text: str) -> str:
    """Without punctuation."""
    return re.sub(r"[^\w' ]", "", text.replace("-", " "))


def edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    row = list(range(len(hypothesis) + 1))
    for i, expected in enumerate(reference, start=1):
        above, row = row, [i]
        for j, heard in enumerate(hypothesis):
            row.append(min(above[j] + (expected != heard), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def count_errors(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> WordErrors:
    """Ignores letter case and nothing else. An utterance without a result loses all its words."""
    errors = words = 0
    for name, text in references.items():
        reference = text.lower().split()
        errors += edit_distance(reference, hypotheses.get(name, "").lower().split())
        words += len(reference)
    return WordErrors(errors, words)
