"""The recordings on which accuracy is measured."""

import json
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from bench import corpus
from bench.corpus import Clip
from bench.process import BenchError
from bench.whisper.timing import RATE
from tests.models import tools

TELEPHONE_RATE = 8000
SNR_DB = 15


def _decode(source: Path, destination: Path, rate: int, *flags: str) -> None:
    """The sound as one channel of 16-bit samples."""
    options = ["-nostdin", "-y", "-i", str(source), "-vn", "-ac", "1", "-ar", str(rate), *flags]
    tools.run("ffmpeg", *options, destination)


def librispeech(data: Path, scratch: Path, limit: int | None) -> list[Clip]:
    return corpus.prepare(data / "librispeech", scratch, limit)


def telephone(data: Path, scratch: Path, limit: int | None) -> list[Clip]:
    clips, narrow = librispeech(data, scratch, limit), scratch / "narrow.wav"
    for clip in clips:
        _decode(clip.path, narrow, TELEPHONE_RATE)
        speech = soundfile.read(narrow)[0]
        # Seeded by the name, so that a clip's noise does not depend on which others are used.
        noise = np.random.default_rng(zlib.crc32(clip.name.encode())).standard_normal(len(speech))
        noisy = speech + noise * np.sqrt(np.mean(speech**2) / 10 ** (SNR_DB / 10))
        soundfile.write(clip.path, noisy.clip(-1, 1), TELEPHONE_RATE, "ULAW")
    return clips


def fleurs(data: Path, scratch: Path, limit: int | None) -> list[Clip]:
    """A name is fleurs-LANGUAGE-NUMBER. Under a limit, the languages take turns."""
    clips = sorted(
        corpus.prepare(data / "fleurs", scratch, None), key=lambda c: c.name.split("-")[2]
    )
    return [replace(clip, language=clip.name.split("-")[1]) for clip in clips[:limit]]


def video(data: Path, scratch: Path, limit: int | None) -> list[Clip]:
    """Its JSON file lists the stretches of speech and of music. A limit counts those."""
    source, path = data / "hard/music_video.mp4", scratch / "music_video.wav"
    if not source.with_suffix(".json").is_file():
        raise BenchError(f"{source.with_suffix('.json')} is missing; name the folder with --data")
    stretches = json.loads(source.with_suffix(".json").read_bytes())[:limit]
    if not (text := " ".join(stretch["text"] for stretch in stretches if stretch["text"])):
        raise BenchError("that much of the video has no words; raise --limit")
    _decode(source, path, RATE, "-t", str(stretches[-1]["end"]))
    return [Clip(path, soundfile.info(path).duration, text)]


SETS: dict[str, tuple[str, Callable[[Path, Path, int | None], list[Clip]]]] = {
    "librispeech": ("LibriSpeech", librispeech),
    "telephone": (f"LibriSpeech in 8 kHz mu-law, with white noise {SNR_DB} dB below", telephone),
    "fleurs": ("FLEURS", fleurs),
    "video": ("A video with music", video),
}
