"""Sound in memory, and the forms in which it can be given."""

import os
import sys
import warnings
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, SupportsIndex

from parley import _native
from parley._waiting import wait, wait_async

File = str | os.PathLike[str] | bytes | bytearray | IO[bytes]


class Array(Protocol):
    """A NumPy array, or a tensor of PyTorch."""

    def __array__(self) -> Any: ...


@dataclass(slots=True, repr=False)
class Audio:
    """One channel. `numpy.asarray(audio.samples)` shares its memory."""

    samples: "array[float]"
    """Floats within ±1. An array of NumPy will do as well."""
    sample_rate: int

    @property
    def duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def encode(self, format: str = "wav") -> bytes:
        """A file of wav, mp3, opus, ogg, flac, aac, m4a or pcm."""
        file: bytes = wait(_native.encode_audio(self.samples, self.sample_rate, format))
        return file

    def save(self, path: str | os.PathLike[str]) -> None:
        """The extension names the format."""
        Path(path).write_bytes(self.encode(Path(path).suffix[1:] or "wav"))

    def __repr__(self) -> str:
        return f"Audio({self.duration:.2f} s at {self.sample_rate} Hz)"


AudioSource = File | Audio | Array


def bytes_of(source: object) -> bytes | None:
    """The content of bytes or of an open file, and None for anything else."""
    if hasattr(source, "read"):
        source = source.read()
        if isinstance(source, str):
            raise TypeError("the file is open as text; open it with the mode 'rb'")
    if isinstance(source, bytes):
        return source
    if hasattr(source, "__array__"):
        return None
    try:
        view = memoryview(source)  # type: ignore[arg-type]
    except TypeError:
        return None
    return view.tobytes() if view.itemsize == 1 else None


def check_rate(sample_rate: object) -> None:
    if sample_rate is not None and not isinstance(sample_rate, SupportsIndex):
        raise TypeError(f"sample_rate must be an int, such as 16000, not {sample_rate!r}")


def recording_of(source: AudioSource, sample_rate: int | None) -> _native.Recording:
    if isinstance(source, str | os.PathLike):
        return _native.Recording.of_file(os.fsencode(source))
    if isinstance(source, Audio):
        return _native.Recording.of_samples(source.samples, source.sample_rate)
    if (file := bytes_of(source)) is not None:
        return _native.Recording.of_bytes(file)
    return _native.Recording.of_samples(source, sample_rate)


def warn(messages: Iterable[str]) -> None:
    """Blames the first caller outside the package."""
    for message in messages:
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(message, stacklevel=level)


def _audio(samples: bytes, sample_rate: int, messages: list[str]) -> Audio:
    warn(messages)
    return Audio(array("f", samples), sample_rate)


def read_audio(source: File | Audio, *, sample_rate: int | None = None, track: int = 0) -> Audio:
    """Decodes a recording or a video's sound, mixes its channels, and resamples it if asked."""
    return _audio(*wait(_native.read_audio(recording_of(source, None), sample_rate or 0, track)))


async def read_audio_async(
    source: File | Audio, *, sample_rate: int | None = None, track: int = 0
) -> Audio:
    task = _native.read_audio(recording_of(source, None), sample_rate or 0, track)
    return _audio(*await wait_async(task))
