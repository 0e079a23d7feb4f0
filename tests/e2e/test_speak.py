"""`parley speak`, and the download of voices."""

import io
import os
import subprocess

import numpy as np
import pytest
import soundfile

from tests.e2e.test_hugging_face import listed, scanned
from tests.support.commands import run
from tests.support.mock_hub import MockHub, Storage
from tests.support.tiny_voice import FRAMES_PER_ID, HOP, speaker_of, tiny_voice, write_tiny_voice

VOICES = "acme/voices"


@pytest.fixture
def tiny(tmp_path):
    return write_tiny_voice(tmp_path / "voice")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Storage() as storage, MockHub(storage) as server:
        server.voices = {"README.md": b"#"} | tiny_voice("de/de_DE/anna/de_DE-anna-low")
        server.voices |= tiny_voice("de/de_DE/ben/de_DE-ben-low", default_speaker_id=1)
        server.voices |= tiny_voice("zh/zh_CN-lin-low", phoneme_type="pinyin")
        server.publish(VOICES, server.voices)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        yield server


def spoken(parley, voice, *args, **options):
    wav = parley("speak", "--model", voice, *args, binary=True, **options).stdout
    assert wav[36:40] == b"data"
    return np.frombuffer(wav[44:], np.int16)


def test_standard_input_is_spoken_as_it_comes_and_can_be_read_back(parley, voice_file, transcribe):
    command = [parley, "speak", "--model", voice_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"Good morning. The wea")
        process.stdin.flush()
        wav = process.stdout.read(10000)
        process.stdin.write(b"ther is nice today")
        process.stdin.close()
        wav += process.stdout.read()
    assert process.returncode == 0
    heard = transcribe("-", stdin=wav).stdout
    assert "good morning" in heard and "weather is nice" in heard


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("FLAC", "flac"),
        ("mp3", "mp3"),
        ("opus", "opus"),
        ("ogg", "opus"),
        ("m4a", "aac"),
    ],
)
def test_a_file_has_the_format_of_its_name_and_knows_its_length(parley, tiny, extension, codec):
    file = tiny.with_name(f"out.{extension}")
    parley("speak", "--model", tiny, "--output", file, "abc", "abc")
    entries = ["-show_entries", "stream=codec_name:format=duration", "-of", "default=nw=1:nk=1"]
    name, seconds = run("ffprobe", "-v", "error", *entries, file).stdout.split()
    assert name == codec
    assert float(seconds) == pytest.approx(len(spoken(parley, tiny, "abc abc")) / 16000, abs=0.1)


@pytest.mark.parametrize("splits", [True, False])
def test_the_settings_of_a_voice_count(parley, tmp_path, splits):
    def ids(*args, **settings):
        samples = spoken(parley, write_tiny_voice(tmp_path, splits=splits, **settings), *args)
        return np.count_nonzero(samples) / (HOP * FRAMES_PER_ID), speaker_of(samples)

    assert ids("abc") == (9, "anna")
    assert ids("abc", "--speaker", "ben", "--speed", 0.5) == (18, "ben")
    assert ids("abxc", "--speaker", 2, inference={"length_scale": 2}) == (18, "2")
    assert ids("abc", vowel_clusters=[["a", "b"]], default_speaker_id=1) == (7, "ben")


def test_a_failure_names_its_cause_and_keeps_the_old_file(parley, tiny, voice_file, tmp_path):
    file = tmp_path / "out.wav"
    file.write_text("old")

    def error(voice, *args, status=1, **options):
        return parley(
            "speak", "--model", voice, "--output", file, *args, status=status, **options
        ).stderr

    assert "nothing to pronounce" in error(tiny, "xyz")
    assert "nothing to pronounce" in error(tiny)
    assert "not UTF-8" in error(tiny, stdin=b"abc \xff")
    assert "anna, ben" in error(tiny, "abc", "--speaker", "carl")
    assert "0.25" in error(tiny, "abc", "--speed", 9, status=2)
    assert "piper-voices:" in error("nonesuch", "abc")
    assert "apt-get install espeak-ng" in error(voice_file, "abc", env={"PATH": tmp_path})
    unknown = write_tiny_voice(tmp_path, phoneme_type="espeak", espeak={"voice": "qqq"})
    assert 'language "qqq"' in error(unknown, "abc")
    assert "sample_rate" in error(write_tiny_voice(tmp_path, audio={}), "abc")
    tiny.write_bytes(tiny.read_bytes()[:200])
    assert "no model that ONNX Runtime can load" in error(tiny, "abc")
    assert file.read_text() == "old"
    assert ".mp3" in parley("speak", "a", "--output", "a.doc", status=2).stderr


def test_a_named_pipe_stays_one(parley, tiny, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen([parley, "speak", "--model", tiny, "--output", pipe, "abc"]):
        samples, _ = soundfile.read(io.BytesIO(pipe.read_bytes()), dtype="int16")
    assert speaker_of(samples) == "anna"
    assert pipe.is_fifo()


def test_voices_are_fetched_listed_and_removed_one_by_one(parley, hub, tmp_path):
    anna, ben = f"{VOICES}:de_DE-anna-low", f"{VOICES}:de_DE-ben-low"
    assert parley("pull", anna).stdout.endswith("/de/de_DE/anna/de_DE-anna-low.onnx\n")
    assert scanned() == [["main", "de_DE-anna-low.onnx", "de_DE-anna-low.onnx.json"]]
    hub.publish(VOICES, hub.voices | {"NEWS.md": b"#"})
    assert speaker_of(spoken(parley, ben, "abc")) == "ben"
    assert listed(parley) == [anna, ben]
    assert speaker_of(spoken(parley, anna, "abc", env={"HF_HUB_OFFLINE": 1})) == "anna"

    parley("models", "remove", anna)
    assert listed(parley) == [ben]
    assert scanned() == [["main", "de_DE-ben-low.onnx", "de_DE-ben-low.onnx.json"]]
    next((tmp_path / "home").rglob("*-low.onnx")).resolve().write_bytes(b"damaged")
    assert speaker_of(spoken(parley, ben, "abc")) == "ben"
    parley("models", "remove", ben)
    assert not list((tmp_path / "home/hub").glob("models--*"))


@pytest.mark.usefixtures("hub")
def test_a_voice_that_cannot_be_had_is_refused_with_those_that_can(parley):
    error = parley("pull", f"{VOICES}:de_DE-carl-low", status=1).stderr
    assert "de_DE-anna-low, de_DE-ben-low" in error and "zh_CN" not in error
    assert f"{VOICES}:VOICE" in parley("pull", VOICES, status=1).stderr
    assert "pinyin" in parley("pull", f"{VOICES}:zh_CN-lin-low", status=1).stderr
    assert listed(parley) == []
