import json

import numpy as np
import pytest
import soundfile

from bench.accuracy import sets
from bench.process import BenchError
from tests.models import tools

RATE = 16000


def tone(hertz, level, seconds=2):
    return level * np.sin(2 * np.pi * hertz * np.arange(seconds * RATE) / RATE)


def write_set(folder, recordings, suffix):
    tools.write(folder / "text", "".join(f"{name} words of {name}\n" for name in recordings))
    for name, samples in recordings.items():
        soundfile.write(folder / f"{name}.{suffix}", samples, RATE)


@pytest.mark.parametrize("level", [0.5, 0.02])
def test_telephone_audio_is_narrow_mu_law_with_noise_that_follows_the_level(tmp_path, level):
    # The upper tone would fold onto 2 kHz if it were not filtered out.
    write_set(tmp_path / "librispeech", {"a": tone(500, level) + tone(6000, level / 2)}, "flac")
    (clip,) = sets.telephone(tmp_path, tmp_path, None)
    info = soundfile.info(clip.path)
    assert (info.samplerate, info.subtype, info.duration) == (8000, "ULAW", 2)
    assert (clip.seconds, clip.text) == (2, "words of a")
    power = np.abs(np.fft.rfft(soundfile.read(clip.path)[0])) ** 2
    speech = power[2 * 500]
    assert 10 * np.log10(speech / (power.sum() - speech)) == pytest.approx(15, abs=0.5)


def test_each_telephone_clip_has_its_own_noise_in_every_run(tmp_path):
    def make(names):
        write_set(tmp_path / "librispeech", dict.fromkeys(names, tone(500, 0.5)), "flac")
        return {c.name: c.path.read_bytes() for c in sets.telephone(tmp_path, tmp_path, None)}

    both = make("ab")
    assert both["a"] != both["b"]
    assert make("b") == {"b": both["b"]}


def test_the_languages_of_fleurs_take_turns(tmp_path):
    names = ["fleurs-de-000", "fleurs-de-001", "fleurs-en-000", "fleurs-en-001"]
    write_set(tmp_path / "fleurs", dict.fromkeys(names, tone(500, 0.5)), "ogg")
    assert [(clip.language, clip.text) for clip in sets.fleurs(tmp_path, tmp_path, 3)] == [
        ("de", "words of fleurs-de-000"),
        ("en", "words of fleurs-en-000"),
        ("de", "words of fleurs-de-001"),
    ]


def test_the_video_is_cut_where_its_words_are(tmp_path):
    with pytest.raises(BenchError, match="--data"):
        sets.video(tmp_path, tmp_path, None)
    stretches = [{"end": end, "text": text} for end, text in enumerate(["", "A B", "", "C"], 1)]
    tools.write(tmp_path / "hard/music_video.json", json.dumps(stretches))
    tools.run("ffmpeg", "-f", "lavfi", "-i", "sine=d=4", tmp_path / "hard/music_video.mp4")
    for limit, seconds, text in [(None, 4, "A B C"), (2, 2, "A B")]:
        (clip,) = sets.video(tmp_path, tmp_path, limit)
        assert (clip.seconds, clip.text) == (pytest.approx(seconds, abs=0.05), text)
        assert soundfile.info(clip.path).samplerate == RATE
    with pytest.raises(BenchError, match="--limit"):
        sets.video(tmp_path, tmp_path, 1)
