import functools
import random

import pytest

from bench.word_errors import WordErrors, count_errors, edit_distance
from tests.models import tools


@pytest.mark.parametrize(
    ("reference", "hypothesis", "distance"),
    [("", "", 0), ("a b", "", 2), ("", "a", 1), ("a b c", "a x c", 1), ("a b c", "b c d", 2)],
)
def test_edit_distance(reference, hypothesis, distance):
    assert edit_distance(reference.split(), hypothesis.split()) == distance


def test_case_is_ignored_and_a_missing_result_loses_its_words():
    scored = count_errors({"a": "IT'S ONE", "b": "TWO THREE"}, {"a": "it's  one", "c": "four"})
    assert scored == WordErrors(errors=2, words=4)
    assert scored.percent == 50


def test_counts_equal_those_of_kaldi(tmp_path):
    choose = functools.partial(random.Random(1).choices, "abcd")
    references = {f"u{i}": " ".join(choose(k=i % 11)) for i in range(300)}
    hypotheses = {f"u{i}": " ".join(choose(k=i % 7)) for i in range(300)}
    for name, texts in [("ref", references), ("hyp", hypotheses)]:
        tools.write(tmp_path / name, "".join(f"{key} {text}\n" for key, text in texts.items()))
    report = tools.run("compute-wer", "--text", f"ark:{tmp_path}/ref", f"ark:{tmp_path}/hyp")
    scored = count_errors(references, hypotheses)
    assert f"[ {scored.errors} / {scored.words}," in report.decode()
