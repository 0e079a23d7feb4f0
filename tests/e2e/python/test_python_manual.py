"""The Python of the README and of the guides."""

import re
import shutil

import pytest
import soundfile

from tests.e2e.conftest import ROOT
from tests.support.folders import folder_in
from tests.support.spoken import plain_words


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.fixture
def run(script, default_parts, sample, speech, model_dir, voice_file, tmp_path):
    for name in ("talk.mp4", "a.mp3", "b.mp3"):
        shutil.copy(sample.path, tmp_path / name)
    soundfile.write(tmp_path / "call.wav", speech, 16000)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # A folder comes before a published name.
    for name, folder in {
        model_dir.name: model_dir,
        "HuggingFaceTB/SmolLM2-135M-Instruct": folder_in("PARLEY_TEST_LLM"),
        "rhasspy/piper-voices:en_US-ljspeech-medium": voice_file.parent,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(folder)
    return lambda code: script(code, cwd=tmp_path, **default_parts)


def test_the_readme(run, sample):
    [code] = blocks("README.md")
    assert plain_words(run(code)) == sample.text


def test_the_guide(run, sample, tmp_path):
    output = run("\n".join(blocks("docs/guides/python.md")))
    assert plain_words(output).count(sample.text) >= 3
    assert "The morning train" in (tmp_path / "talk.srt").read_text()
    assert soundfile.info(tmp_path / "hello.mp3").duration > 0.5


def test_the_move_from_faster_whisper_and_vosk(run, sample):
    whisper, vosk = map(run, blocks("docs/guides/migrate.md"))
    assert plain_words(re.sub(r"(?m)^[\d.]+ [\d.]+ ", "", whisper)) == f"en {sample.text}"
    assert vosk.splitlines()[-1] == sample.text
