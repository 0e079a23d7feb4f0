"""Rescoring gives the words that Vosk gives, on models whose rescoring changes the result."""

import json
import os
import shutil
from pathlib import Path

import pytest
import soundfile
import vosk

CHANGES = {
    "rescoring": {"station": "stationed"},
    "rnnlm": {"station": "stationed", "morning": "mourning"},
}


@pytest.fixture(scope="module", params=CHANGES)
def model(request):
    folder = Path(os.environ.get("PARLEY_TEST_MODELS", "")) / request.param
    assert folder.is_dir(), "PARLEY_TEST_MODELS names no folder of test models; use ./dev test"
    return folder


def hear_with_vosk(model, sample):
    samples, rate = soundfile.read(sample.path, dtype="int16")
    vosk.SetLogLevel(-1)
    recognizer = vosk.KaldiRecognizer(vosk.Model(str(model)), rate)
    recognizer.AcceptWaveform(samples.tobytes())
    return json.loads(recognizer.FinalResult())["text"].split()


@pytest.fixture(scope="module")
def vosk_words(model, sample):
    return hear_with_vosk(model, sample)


def test_the_model_changes_what_vosk_hears(model, sample, vosk_words):
    changes = CHANGES[model.name]
    assert vosk_words == [changes.get(word, word) for word in sample.text.split()]
    assert set(changes.values()) <= set(vosk_words)


def test_parley_hears_what_vosk_hears(parley, model, sample, vosk_words):
    done = parley("transcribe", "--format", "json", "--model", model, sample.path)
    assert json.loads(done.stdout)["text"].split() == vosk_words


@pytest.mark.parametrize("model", ["rnnlm"], indirect=True)
@pytest.mark.parametrize("missing", ["rescore/G.carpa", "rnnlm/final.raw"])
def test_a_part_without_its_main_file_is_left_out(parley, model, sample, tmp_path, missing):
    partial = shutil.copytree(model, tmp_path / "model", copy_function=os.symlink)
    (partial / missing).unlink()
    done = parley("transcribe", "--model", partial, sample.path)
    assert done.stdout.split() == hear_with_vosk(partial, sample)
    assert ("stationed" in done.stdout) == (missing == "rnnlm/final.raw")
    assert f"is not used without {missing}" in done.stderr
