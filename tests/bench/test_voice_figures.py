from bench.voice.turns import Turn, summarize


def test_the_target_is_judged_against_each_baseline_by_the_mean():
    turns = [Turn("a", 20, 100, 0, 100, 0, True), Turn("b", 100, 100, 0, 100, 9, True)]
    findings = summarize("Turns", turns)
    assert list(findings.figures["ratios"].values()) == [0.3, 0.6]
    assert "| 0.30 | met |" in findings.to_markdown()
    assert "| 0.60 | NOT met |" in findings.to_markdown()
    assert not findings.failures


def test_an_answer_that_differs_is_a_failure():
    findings = summarize("Turns", [Turn("odd", 20, 100, 0, 100, 0, False)])
    assert list(findings.failures.values()) == ["odd"]
