"""What a language model can be given."""

import io
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, SupportsIndex

from parley._audio import Audio, File, bytes_of, read_audio


class Picture(Protocol):
    """An image of Pillow."""

    def save(self, fp: Any, format: str) -> None: ...


class Image:
    """A JPEG, PNG or WebP picture, from a path, bytes, a binary file or an image of Pillow."""

    def __init__(self, source: File | Picture) -> None:
        if isinstance(source, str | os.PathLike):
            source = Path(source).read_bytes()
        elif hasattr(source, "save"):
            buffer = io.BytesIO()
            source.save(buffer, "png")
            source = buffer.getvalue()
        if (file := bytes_of(source)) is None:
            raise TypeError("an image must be a path, bytes, a binary file or an image of Pillow")
        self.file = file

    def __repr__(self) -> str:
        return f"Image({len(self.file)} bytes)"


Part = str | Image | Audio | Sequence[int]
Content = Part | Sequence[Part]
"""Text, a picture, a clip or token ids, or a list of those."""


def media_file(part: object) -> tuple[str, bytes] | None:
    if isinstance(part, Image):
        return "image", part.file
    return ("audio", part.encode()) if isinstance(part, Audio) else None


def _token_ids(part: Any) -> list[int] | None:
    ids = part.tolist() if hasattr(part, "tolist") else part
    if isinstance(ids, list | tuple) and all(isinstance(each, SupportsIndex) for each in ids):
        return list(map(operator.index, ids))
    return None


def parts_of(content: Any) -> list[object]:
    several = isinstance(content, list | tuple) and not _token_ids(content)
    parts = content if several else [content]
    return [media_file(part) or _token_ids(part) or part for part in parts]


def content_of(parts: list[Any]) -> Content:
    """The reverse of parts_of."""
    content: list[Part] = [
        part if isinstance(part, str) else (Image if part[0] == "image" else read_audio)(part[1])
        for part in parts
    ]
    return content[0] if len(content) == 1 else content
