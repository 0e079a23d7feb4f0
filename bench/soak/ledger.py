"""What the clients have seen."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field


class FaultError(Exception):
    """The server did something that it must not."""


@dataclass
class Ledger:
    visits: Counter[tuple[str, str]] = field(default_factory=Counter)  # by client and outcome
    answered: int = 0
    faults: list[str] = field(default_factory=list)
    _first: dict[Hashable, str] = field(default_factory=dict)

    def settle(self, asked: Iterable[Hashable], answered: Iterable[Hashable]) -> None:
        """Each request must have had one answer."""
        requests, answers = Counter(asked), Counter(answered)
        if requests != answers:
            raise FaultError(
                f"unanswered: {list(requests - answers)}; surplus: {list(answers - requests)}"
            )
        self.answered += requests.total()

    def expect_usual(self, question: Hashable, text: str) -> None:
        """The same input must give the same words, whatever else the server is doing."""
        usual = self._first.setdefault(question, text)
        if not text or text != usual:
            raise FaultError(f"{question} gave {text!r}, and before that {usual!r}")


def expect(condition: bool, seen: object) -> None:
    if not condition:
        raise FaultError(f"unexpected: {seen!r}"[:300])
