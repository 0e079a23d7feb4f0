import json
import os
import subprocess


def test_the_example_answers_and_then_writes_json(parley):
    done = subprocess.run(
        [
            parley.path.with_name("converse_example"),
            os.environ["PARLEY_TEST_LLM"],
            "What is the capital of France?",
        ],
        capture_output=True,
        timeout=300,
        check=True,
    )
    answer, verdict = done.stdout.decode().split("\n{")
    assert "Paris" in answer
    assert json.loads("{" + verdict) in ({"sure": True}, {"sure": False})
