"""`parley transcribe` with whisper-tiny: alone, from the hub, and as a second pass."""

import json
import re
import subprocess

import numpy as np
import pytest
import soundfile

from tests.e2e.server.harness import Server
from tests.support.mock_hub import MockHub, Storage
from tests.support.spoken import plain_words


@pytest.fixture(scope="module")
def whisper(parley, whisper_dir):
    return lambda *args, **more: parley("transcribe", "--model", whisper_dir, *args, **more)


@pytest.fixture(scope="module")
def heard(whisper, sample):
    return json.loads(whisper(sample.path, "--format", "json").stdout)


def test_json_has_punctuated_words_and_the_language(heard, sample):
    assert plain_words(heard["text"]) == sample.text
    assert re.fullmatch(r"The .*\.", heard["text"])
    assert heard["language"] == "en"
    assert " ".join(word["word"] for word in heard["words"]) == heard["text"]
    assert " ".join(segment["text"] for segment in heard["segments"]) == heard["text"]


def test_ctm_and_subtitles_have_the_same_words(whisper, heard, sample):
    lines = [
        line.split(" ") for line in whisper(sample.path, "--format", "ctm").stdout.splitlines()
    ]
    assert [word for _, _, _, _, word, _ in lines] == [word["word"] for word in heard["words"]]
    vtt = whisper(sample.path, "--format", "vtt").stdout
    command = ["ffmpeg", "-v", "error", "-i", "-", "-f", "srt", "-"]
    srt = subprocess.run(command, input=vtt, capture_output=True, text=True, check=True).stdout
    cues = [" ".join(cue.splitlines()[2:]) for cue in srt.strip().split("\n\n")]
    assert " ".join(cues) == heard["text"]
    assert re.search(r"(seven|7)[.,]$", cues[0]), "a cue ends with its sentence"


def test_rates_and_silence(whisper, heard, sample, tmp_path):
    files = [tmp_path / f"{rate}.wav" for rate in (8000, 48000)]
    for file in files:
        command = ["ffmpeg", "-nostdin", "-v", "error", "-i", sample.path, "-ar", file.stem, file]
        subprocess.run(command, check=True)
    for count in (0, 1, 100, 30 * 16000):
        files.append(tmp_path / f"zeros{count}.wav")
        soundfile.write(files[-1], np.zeros(count, np.int16), 16000)
    results = [json.loads(line) for line in whisper(*files, "--format", "json").stdout.splitlines()]
    starts = [word["start"] for word in heard["words"]]
    for result in results[:2]:
        assert result["text"].startswith("The morning train")
        assert [word["start"] for word in result["words"]] == pytest.approx(starts, abs=0.2)
    assert [result["text"] for result in results[2:]] == [""] * 4


def test_a_prompt_sets_the_spelling(whisper, heard, sample):
    prompt = "we went down to the platform at six and waited for a long time in the rain"
    assert "at 7" in heard["text"]
    assert "at seven" in whisper(sample.path, "--prompt", prompt, "--beam-size", 2).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--format", "lattice"], "Whisper"),
        (["--language", "klingon"], "en, zh, de"),
        (["--prompt", "x" * 20_000], "16384 bytes"),
        (["--beam", 10], "no Kaldi option 'beam'"),
    ],
    ids=["lattice", "language", "prompt", "beam"],
)
def test_what_whisper_cannot_do_is_refused_once(whisper, sample, flags, cause):
    done = whisper(sample.path, sample.path, *flags, status=1)
    assert done.stdout == ""
    assert done.stderr.count(cause) == 1


def test_what_kaldi_cannot_do_is_named(transcribe, sample):
    assert "Whisper" in transcribe(sample.path, "--translate", status=1).stderr
    done = transcribe(sample.path, "--prompt", "Trains.", "--language", "en")
    assert done.stdout == sample.text + "\n"
    assert "no effect on a Kaldi model" in done.stderr


def test_a_second_pass_follows_kaldis_partial_words(transcribe, whisper_dir, sample):
    done = transcribe(sample.path, "--second-pass", whisper_dir, "--live", "--format", "json")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    finals = " ".join(result["text"] for result in results if result["final"])
    assert plain_words(finals) == sample.text
    assert re.fullmatch(r"The .*\.", finals)
    assert "the morning train" in [result["text"] for result in results if not result["final"]]


def test_a_second_pass_is_whisper_after_kaldi(whisper, transcribe, whisper_dir, model_dir, sample):
    done = transcribe(sample.path, "--second-pass", model_dir, status=1)
    assert "is no Whisper or Parakeet model" in done.stderr
    assert (
        "only a Nemotron or Kaldi model"
        in whisper("-", "--second-pass", whisper_dir, status=1).stderr
    )


def test_a_bare_server_refuses_kaldis_flags(parley):
    assert "for a Kaldi model" in parley("serve", "--beam", 12, status=2).stderr


def test_a_model_comes_from_the_hub(parley, whisper_dir, heard, sample, tmp_path, monkeypatch):
    needed = {path.name: path.read_bytes() for path in whisper_dir.iterdir() if path.is_file()}
    others = dict.fromkeys(["pytorch_model.bin", "flax_model.msgpack", "vocab.json"], b"x")
    with Storage() as storage, MockHub(storage) as hub:
        hub.publish("openai/whisper-base", needed | others)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        done = parley("transcribe", "--model", "openai/whisper-base", sample.path)
        assert done.stdout == heard["text"] + "\n"
        assert not [path for _, path, _ in hub.requests if path.endswith(tuple(others))]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert parley("models").stdout.startswith("openai/whisper-base ")
    with Server(parley, "--model", "openai/whisper-base") as server:
        assert server.client().is_model_ready("whisper-base")
        done = parley("transcribe", "--server", server.address, sample.path)
        assert done.stdout == heard["text"] + "\n"
