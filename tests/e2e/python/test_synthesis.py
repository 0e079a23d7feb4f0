import asyncio
import json

import pytest

import parley
from tests.support.recordings import SENTENCE


@pytest.fixture(scope="module")
def voice(voice_file, tmp_path_factory):
    """Without its random noise, which now and then turns a word into another."""
    copy = tmp_path_factory.mktemp("voice") / voice_file.name
    copy.symlink_to(voice_file)
    config = json.loads(voice_file.with_suffix(".onnx.json").read_text())
    config["inference"] |= {"noise_scale": 0, "noise_w": 0}
    copy.with_suffix(".onnx.json").write_text(json.dumps(config))
    return parley.Synthesizer(copy)


def test_what_it_says_is_understood(voice, recognizer, tmp_path):
    voice.speak(SENTENCE).save(tmp_path / "said.mp3")
    assert "leaves the station" in recognizer.transcribe(tmp_path / "said.mp3").text
    pieces = list(voice.stream(SENTENCE, sample_rate=16000))
    with recognizer.stream(16000) as stream:
        for piece in pieces:
            stream.push(piece)
    assert len(pieces) > 1 and "leaves the station" in stream.text


def test_speed_and_the_async_form(voice):
    slow = asyncio.run(voice.speak_async(SENTENCE, speed=0.5))
    assert slow.duration > 1.4 * voice.speak(SENTENCE).duration
    assert voice.speak("").duration == 0
    with pytest.raises(ValueError, match="speed"):
        voice.speak("Hi", speed=9)
    with pytest.raises(TypeError, match="text must be a str"):
        voice.speak(b"Hi")
