"""What the tests of OpenAI's audio API share."""

import io
from pathlib import Path

import soundfile

from tests.e2e.server.harness import RATE

WHISPER = "tiny"
GERMAN = Path(__file__).resolve().parents[2] / "speech/whisper/german.flac"


def wav(samples, rate=RATE, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV", subtype=subtype)
    return file.getvalue()
