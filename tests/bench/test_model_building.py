import math

import pytest

from tests.models import tools
from tests.models.folders import build_once
from tests.models.language_model import END, Arc, LanguageModel


def test_a_folder_is_rebuilt_only_for_another_version(tmp_path):
    def build(version, name):
        folder = build_once(tmp_path / "model", version, lambda new: (new / name).touch())
        return [path.name for path in folder.glob("[a-z]*")]

    assert build("1", "first") == ["first"]
    assert build("1", "second") == ["first"]
    with pytest.raises(FileNotFoundError):
        build("2", "fails/midway")
    assert build("1", "third") == ["first"]
    assert build("2", "fourth") == ["fourth"]


def test_a_cut_language_model_keeps_the_likeliest_ngrams_and_sums_to_one(tmp_path):
    def arcs(*triples):
        return {label: Arc(-math.log(p), target) for label, p, target in triples}

    full = LanguageModel(
        start=1,
        arcs={
            0: arcs((1, 0.5, 2), (2, 0.2, 3), (END, 0.3, 0)),
            1: arcs((1, 0.8, 2)),
            2: arcs((2, 0.6, 3), (END, 0.1, 2)),
            3: arcs((1, 0.1, 2)),
        },
        backoffs={state: Arc(0.5, 0) for state in (1, 2, 3)},
    )
    (tmp_path / "G.fst").write_bytes(full.cut({1, 2}, ngrams=2).compile())
    cut = LanguageModel.read(tmp_path / "G.fst")
    assert sorted(sorted(labels) for labels in cut.arcs.values()) == [[END, 1, 2], [1], [2]]
    for state in cut.arcs:
        total = sum(math.exp(-cut.cost(state, label)) for label in (1, 2, END))
        assert total == pytest.approx(1, abs=1e-5)


def test_a_missing_or_failing_tool_is_an_error():
    with pytest.raises(tools.ToolError, match="not on PATH"):
        tools.run("no-such-tool")
    with pytest.raises(tools.ToolError, match="fstinfo ended with status"):
        tools.run("fstinfo", stdin=b"not an FST")
