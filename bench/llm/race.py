"""Runs engines in turns, so that a change in the machine's speed meets them all."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

type Run = Callable[[], float]  # Returns tokens a second.

# A setting with less than this share of the best one's speed is not run again.
KEEP_SHARE = 0.9
# Nor is one whose runs have taken this long for each round: a long run is its own average.
SECONDS_A_ROUND = 2


@dataclass(frozen=True)
class Result:
    setting: str
    rates: list[float]

    @property
    def rate(self) -> float:
        return median(self.rates)

    def __str__(self) -> str:
        spread = f"{min(self.rates):.0f}–{max(self.rates):.0f}" if self.rates[1:] else "one run"
        return f"{self.rate:.1f} ({spread})"


def race(
    engines: Mapping[str, Mapping[str, Run]],
    rounds: int,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, Result]:
    """Each engine has one or more settings, and is judged by the one with the best median."""
    rates: dict[str, dict[str, list[float]]] = {
        engine: {setting: [] for setting in settings} for engine, settings in engines.items()
    }
    spent: dict[tuple[str, str], float] = defaultdict(float)
    for turn in range(rounds):
        for engine in reversed(rates.copy()) if turn % 2 else rates.copy():
            for setting, seen in rates[engine].items():
                if spent[engine, setting] < SECONDS_A_ROUND * rounds:
                    start = clock()
                    seen.append(engines[engine][setting]())
                    spent[engine, setting] += clock() - start
            bar = KEEP_SHARE * max(map(median, rates[engine].values()))
            rates[engine] = {name: seen for name, seen in rates[engine].items() if max(seen) >= bar}
    results = {}
    for engine, settings in rates.items():
        setting, seen = max(settings.items(), key=lambda item: median(item[1]))
        results[engine] = Result(setting, seen)
    return results
