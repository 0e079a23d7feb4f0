"""`parley transcribe` on files whose words are easy to lose or to misplace."""

import json

import pytest

from tests.support import recordings
from tests.support.recordings import SENTENCE, sentence_as


@pytest.fixture
def heard(transcribe, tmp_path):
    def run(content, *flags):
        (tmp_path / "clip").write_bytes(content)
        return json.loads(transcribe(tmp_path / "clip", "--format", "json", *flags).stdout)

    return run


def test_words_lie_at_the_containers_times(heard):
    start = heard(sentence_as("-f", "wav"))["words"][1]["start"]
    result = heard(recordings.late_with_gap())
    times = [word["start"] for word in result["words"] if word["word"] == "morning"]
    assert times == pytest.approx([start + 4, start + 12.8], abs=0.07)
    assert "warnings" not in result


@pytest.mark.parametrize(
    "channels", ["stereo|c0=c0|c1=-1*c0", "stereo|c1=c0", "5.1|FC=c0", "5.1|BL=c0|BR=-1*c0"]
)
def test_no_layout_of_channels_loses_the_words(heard, channels):
    assert heard(sentence_as("-af", f"pan={channels}", "-f", "flac"))["text"] == SENTENCE


def test_the_track_with_sound_is_taken_unless_one_is_named(heard, transcribe):
    video = recordings.speech_on_track_2()
    result = transcribe("-", stdin=video)
    assert result.stdout == SENTENCE + "\n"
    assert "track 2 was taken" in result.stderr
    assert heard(video, "--track", 1)["text"] == ""
    assert heard(video, "--track", 2)["text"] == SENTENCE
    assert "no track 3" in transcribe("-", "--track", 3, stdin=video, status=1).stderr
    assert "--track" in transcribe("-", "--track", 0, stdin=video, status=2).stderr


@pytest.mark.parametrize("kind", ["mp3", "ogg"])
def test_joined_files_give_all_their_words(heard, kind):
    result = heard(sentence_as("-f", kind) + sentence_as("-ar", "44100", "-f", kind))
    assert result["text"] == f"{SENTENCE} {SENTENCE}"
    assert "warnings" not in result


def test_raw_input_that_is_something_else(heard, transcribe):
    raw = ("--sample-rate", 16000)
    assert heard(sentence_as("-id3v2_version", "0", "-f", "mp3"), *raw)["text"] == SENTENCE
    floats = sentence_as("-f", "f32le")
    assert "looks like pcm_f32le" in transcribe("-", *raw, stdin=floats, status=1).stderr
    assert heard(floats, *raw, "--encoding", "pcm_f32le")["text"] == SENTENCE


def test_the_hard_recordings(transcribe, data_dir):
    names = ["audio_starts_at_4s.mp4", "gap_6s.mkv", "out_of_phase.mp3", "speech_on_track_2.mp4"]
    lines = transcribe(*(data_dir / "hard" / name for name in names), "--format", "json").stdout
    late, gap, opposed, second = map(json.loads, lines.splitlines())
    assert late["words"][0]["start"] == pytest.approx(4.5, abs=0.2)
    assert gap["segments"][-1]["start"] == pytest.approx(10.1, abs=0.3)
    assert opposed["text"] == "a voice from beyond the world was calling"
    assert second["text"] and "track 2 was taken" in second["warnings"][0]
