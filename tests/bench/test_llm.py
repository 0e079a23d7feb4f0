import math
import sys

import numpy as np
import pytest

from bench.llm import quality, speed
from bench.llm.race import race
from bench.llm.workers import Worker, vector_extensions
from bench.process import BenchError


def scripted(log, name, *rates):
    rest = iter(rates)

    def run():
        log.append(name)
        return next(rest)

    return run


def test_engines_take_turns_and_the_peer_gets_its_best_median():
    log = []
    peer = {
        "lucky": scripted(log, "lucky", 104, 90, 91),
        "steady": scripted(log, "steady", 95, 100, 99),
        "slow": scripted(log, "slow", 50),
    }
    results = race({"ours": {"": scripted(log, "ours", 1, 9, 2)}, "peer": peer}, 3)
    assert (results["peer"].setting, results["peer"].rate) == ("steady", 99)
    assert results["ours"].rate == 2
    assert " ".join(log) == "ours lucky steady slow lucky steady ours ours lucky steady"


def test_long_runs_are_repeated_less():
    log = []
    results = race({"peer": {"": scripted(log, "run", 5, 7, 100)}}, 3, clock=lambda: 4 * len(log))
    assert results["peer"].rates == [5, 7]


def test_a_peer_without_avx2_is_refused():
    assert vector_extensions("CPU : SSE3 = 1 | AVX2 = 1 | AVX512_VNNI = 1 |") == [
        "AVX2",
        "AVX512_VNNI",
    ]
    for report in ("CPU : SSE3 = 1 | AVX = 1 |", "AVX2 = 0 |"):
        with pytest.raises(BenchError, match="without AVX2"):
            vector_extensions(report)


def test_prompts_share_only_the_prefix():
    assert len({prompt[0] for prompt in speed.SESSIONS.prompts}) == 16
    assert len({tuple(prompt[:500]) for prompt in speed.PREFIX.prompts}) == 1
    assert len({prompt[500] for prompt in speed.PREFIX.prompts}) == 8


def test_perplexity_and_divergence_follow_their_definitions():
    logits = np.log(np.array([[0.25, 0.75]] * 6, np.float32)) + 7
    score = quality.Score()
    score.add(logits, np.zeros_like(logits), [0, 0, 0, 1, 1, 1])
    assert score.perplexity == pytest.approx((0.25 * 0.75) ** -0.5, rel=1e-5)
    assert score.divergence == pytest.approx(math.log(2 * 2 / 3) / 2, rel=1e-5)


def test_python_brings_enough_prose():
    assert len(quality.reference_prose().split()) > 4096


def test_a_worker_that_ends_gives_its_own_words():
    command = [sys.executable, "-c", "raise SystemExit('no such model')"]
    with Worker("Peer", 1, command) as worker, pytest.raises(BenchError, match="1: no such model"):
        worker.ask("load")
