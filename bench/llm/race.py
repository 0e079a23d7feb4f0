"""Runs engines in turns, so that a change in the machine's speed meets them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

type Run = Callable[[], float]  # Returns tokens a second.

# A setting with less than this share of the best one's speed is not run again.
KEEP_SHARE = 0.9


@dataclass(frozen=True)
class Result:
    setting: str
    rates: list[float]

    @property
    def rate(self) -> float:
        return median(self.rates)

    def __str__(self) -> str:
        return f"{self.rate:.1f} ({min(self.rates):.0f}–{max(self.rates):.0f})"


def race(engines: Mapping[str, Mapping[str, Run]], rounds: int) -> dict[str, Result]:
    """Each engine has one or more settings, and is judged by the one with the best median."""
    rates: dict[str, dict[str, list[float]]] = {
        engine: {setting: [] for setting in settings} for engine, settings in engines.items()
    }
    for turn in range(rounds):
        for engine in reversed(rates.copy()) if turn % 2 else rates.copy():
            for setting, seen in rates[engine].items():
                seen.append(engines[engine][setting]())
            bar = KEEP_SHARE * max(map(median, rates[engine].values()))
            rates[engine] = {name: seen for name, seen in rates[engine].items() if max(seen) >= bar}
    results = {}
    for engine, settings in rates.items():
        setting, seen = max(settings.items(), key=lambda item: median(item[1]))
        results[engine] = Result(setting, seen)
    return results
