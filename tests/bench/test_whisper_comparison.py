import pytest

from bench.whisper.comparison import Row, compare


def row(name, seconds, errors):
    return Row(name, 100, 2, seconds + 2, 0, 0, errors, 1000)


PEERS = [row("careful", 30, 50), row("quick", 20, 53), row("sloppy", 10, 70)]


@pytest.mark.parametrize(
    ("seconds", "errors", "rival", "met"),
    [
        (10, 53, "quick", True),
        (10, 20, "quick", True),
        (10, 54, "quick", False),  # The peer's lowest error rate counts, not its rival's.
        (16, 50, "quick", False),
        (5, 67, "sloppy", False),
    ],
)
def test_the_rival_is_the_fastest_row_of_comparable_accuracy(seconds, errors, rival, met):
    figures = compare("Title", "Text.", row("Parley", seconds, errors), PEERS).figures
    theirs = next(peer for peer in PEERS if peer.engine == rival)
    assert (figures["rival"], figures["met"]) == (rival, met)
    assert figures["speedup"] == pytest.approx(theirs.seconds / seconds)
