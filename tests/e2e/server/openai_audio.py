"""What the tests of OpenAI's audio API share."""

import io
from pathlib import Path

import openai
import soundfile

from tests.e2e.server.harness import PATIENCE, RATE

WHISPER = "tiny"
GERMAN = Path(__file__).resolve().parents[2] / "speech/whisper/german.flac"


def client_of(server):
    """It checks each answer against the package's own types."""
    return openai.OpenAI(
        base_url=f"http://{server.http_address}/v1",
        api_key="unused",
        max_retries=0,
        timeout=PATIENCE,
        _strict_response_validation=True,
    )


def wav(samples, rate=RATE, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV", subtype=subtype)
    return file.getvalue()
