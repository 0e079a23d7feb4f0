"""Reads a back-off n-gram model from an FST, and cuts it down."""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from tests.models import tools

END = -1  # The label under which a state's final cost is kept.


class Arc(NamedTuple):
    cost: float
    target: int


def read_words(fst: Path) -> dict[str, int]:
    table = tools.run("fstsymbols", "--save_osymbols=/dev/stdout", fst, "/dev/null").decode()
    return {word: int(label) for word, label in map(str.split, table.splitlines())}


@dataclass
class LanguageModel:
    """A state is a history. All but the empty history back off to a shorter one."""

    start: int
    arcs: dict[int, dict[int, Arc]]
    backoffs: dict[int, Arc]

    @classmethod
    @functools.cache
    def read(cls, fst: Path) -> Self:
        lines = tools.run("fstprint", "--numeric", "--show_weight_one", fst).splitlines()
        model = cls(int(lines[0].split()[0]), defaultdict(dict), {})
        for line in lines:
            fields = line.split()
            state, cost = int(fields[0]), float(fields[-1])
            if len(fields) == 2:
                model.arcs[state][END] = Arc(cost, state)
            elif fields[2] == b"0":
                model.backoffs[state] = Arc(cost, int(fields[1]))
            else:
                model.arcs[state][int(fields[2])] = Arc(cost, int(fields[1]))
        return model

    @property
    def root(self) -> int:
        """The state of the empty history."""
        return self.backoffs[self.start].target

    def commonest_words(self, count: int) -> set[int]:
        unigrams = self.arcs[self.root]
        return set(heapq.nsmallest(count, unigrams.keys() - {END}, key=unigrams.__getitem__))

    def cost(self, state: int, label: int) -> float:
        if label in self.arcs[state]:
            return self.arcs[state][label].cost
        backoff = self.backoffs[state]
        return backoff.cost + self.cost(backoff.target, label)

    def cut(self, words: Collection[int], ngrams: int) -> "LanguageModel":
        """Keeps `words` and the likeliest `ngrams` longer n-grams made of them."""
        labels = {*words, END}
        kept: dict[int, dict[int, Arc]] = defaultdict(dict)
        kept[self.start] = {}
        kept[self.root] = {w: arc for w, arc in self.arcs[self.root].items() if w in labels}
        for state, label in self._likeliest_ngrams(labels, ngrams):
            kept[state][label] = self.arcs[state][label]

        def longest_kept(state: int) -> int:
            return state if state in kept else longest_kept(self.backoffs[state].target)

        result = LanguageModel(self.start, {}, {})
        for state in sorted(kept, key=self._history_length):
            result.arcs[state] = {
                label: Arc(arc.cost, longest_kept(arc.target)) for label, arc in kept[state].items()
            }
            if state != self.root:
                result._add_backoff(state, longest_kept(self.backoffs[state].target))
        return result

    def compile(self) -> bytes:
        """The model as a binary FST, sorted for composition."""
        lines = []
        for state in sorted(self.arcs, key=lambda state: state != self.start):
            arcs = self.arcs[state] | ({0: self.backoffs[state]} if state in self.backoffs else {})
            for label, (cost, target) in arcs.items():
                arc = "" if label == END else f"{target} {label} {label}"
                lines.append(f"{state} {arc} {cost}\n")
        return tools.run("fstarcsort", stdin=tools.run("fstcompile", stdin="".join(lines).encode()))

    def _history_length(self, state: int) -> int:
        return 0 if state == self.root else 1 + self._history_length(self.backoffs[state].target)

    def _likeliest_ngrams(self, labels: set[int], count: int) -> list[tuple[int, int]]:
        """Best first by the probability of history and word together, so prefixes come too."""
        queue: list[tuple[float, int, int]] = []

        def offer_continuations(state: int, history_cost: float) -> None:
            for label, arc in self.arcs[state].items():
                if label in labels:
                    heapq.heappush(queue, (history_cost + arc.cost, state, label))

        offer_continuations(self.root, 0.0)
        offer_continuations(self.start, self.cost(self.root, END))
        found: list[tuple[int, int]] = []
        while queue and len(found) < count:
            cost, state, label = heapq.heappop(queue)
            if state != self.root:
                found.append((state, label))
            target = self.arcs[state][label].target
            if self._history_length(target) > self._history_length(state):
                offer_continuations(target, cost)
        return found

    def _add_backoff(self, state: int, shorter: int) -> None:
        """Gives the probability that the state's own arcs leave to the shorter history."""
        arcs = self.arcs[state]
        left = 1 - sum(math.exp(-arc.cost) for arc in arcs.values())
        left_in_shorter = 1 - sum(math.exp(-self.cost(shorter, label)) for label in arcs)
        floor = 1e-4  # Rounded costs can sum to just over one.
        cost = math.log(max(left_in_shorter, floor) / max(left, floor))
        self.backoffs[state] = Arc(cost, shorter)
