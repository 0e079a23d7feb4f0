import json

import pytest

from bench.measurement import Measurement
from bench.report import Section, Target

TARGETS = [Target("Vosk", 3, 0.3), Target("Vosk", 6, 0.3), Target("Kaldi", 2.5)]


def row(engine, loading, total, errors):
    return Measurement(engine.split()[0], engine, "", 100, 0, loading, total, 1, errors, 1000)


@pytest.fixture
def section():
    rows = [
        row("Parley fp32", 2, 5, errors=103),
        row("Parley int8", 2, 3, errors=104),
        row("Vosk slow", 1, 21, errors=100),
        row("Vosk fast", 1, 13, errors=102),
    ]
    return Section("Title", "Text.", TARGETS, rows, {"Kaldi": "no\ngraph"})


def test_parley_is_compared_with_the_peers_best_figures(section):
    fp32 = section.comparisons()[0]
    assert fp32.speedup == pytest.approx(4)
    assert fp32.speedup_with_loading == pytest.approx(13 / 5)
    assert fp32.extra_error_points == pytest.approx(0.3)


def test_a_target_needs_both_speed_and_accuracy(section):
    targets = json.loads(json.dumps(section.to_json()))["targets"]
    assert [target["met"] for target in targets] == [
        {"Parley fp32": True, "Parley int8": False},
        {"Parley fp32": False, "Parley int8": False},
        {},
    ]


def test_markdown_shows_what_was_not_measured(section):
    lines = section.to_markdown().splitlines()
    assert "| Parley fp32 against Vosk | 4.00 | 2.60 | +0.30 |" in lines
    assert "| 2.5× Kaldi | not measured |" in lines
    assert "Kaldi failed: no graph" in lines
