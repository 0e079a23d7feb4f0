"""The short form of ./dev bench soak."""

import pytest

from bench.soak.ledger import FaultError, Ledger
from bench.soak.run import CLIENTS, Plan, soak


@pytest.mark.unsanitized
def test_a_mixed_load_is_answered_and_leaves_nothing(parley, model_dir, chat_dir, speech, tmp_path):
    recordings = [speech.tobytes(), speech[: len(speech) // 2].tobytes()]
    findings = soak(Plan(parley.path, model_dir, chat_dir, recordings, 10, 8, 2, 1), tmp_path)
    assert not findings.failures, findings.to_markdown()
    assert len(findings.figures["visits"]) == len(CLIENTS) + 1 and findings.figures["answered"] > 0


@pytest.mark.parametrize("answers", [[1], [1, 2, 2], [1, 3]])
def test_the_ledger_notices_a_missing_or_a_second_answer(answers):
    with pytest.raises(FaultError):
        Ledger().settle([1, 2], answers)
