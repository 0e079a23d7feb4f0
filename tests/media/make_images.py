"""Writes tests/media/images: small files of every kind, and what `transformers` reads in them.

No test runs this. See tests/llm/make_references.py for its environment; then:

    python -m tests.media.make_images
"""

import shutil
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from transformers.image_transforms import convert_to_rgb

FOLDER = Path(__file__).parent / "images"
ORIENTATION = 0x112
# Of each pass of an interlaced PNG: its first row and column, and its steps down and across.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def pattern(width: int, height: int) -> Any:
    """RGBA with no symmetry, sharp edges and every level of alpha."""
    y, x = np.mgrid[:height, :width]
    planes = [x * 11 + y, y * 13, (x // 3 + y // 5) % 2 * 255, x * 7 + y * 17]
    return np.stack(planes, axis=-1).astype(np.uint8)


def deep_interlaced_png(rgb: Any) -> bytes:
    """Pillow reads such a file, but cannot write one."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    deep = (rgb.astype(np.uint16) * 256 + 200).astype(">u2")
    rows = [row for y, x, down, across in ADAM7 for row in deep[y::down, x::across] if row.size]
    head = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 16, 2, 0, 0, 1)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def turned(orientation: int) -> Any:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def write_files() -> None:
    source = Image.fromarray(pattern(23, 17))
    files: list[tuple[str, str, dict[str, object]]] = [
        ("bits.png", "1", {}),
        ("grey.png", "L", {}),
        ("grey-alpha.png", "LA", {}),
        ("colour.png", "RGB", {}),
        ("colour-key.png", "RGB", {"transparency": (0, 0, 0)}),
        ("alpha.png", "RGBA", {}),
        ("palette-alpha.png", "P", {}),
        ("turned.png", "RGB", {"exif": turned(8)}),
        ("grey.jpg", "L", {}),
        ("inks.jpg", "CMYK", {}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        *((f"turned-{n}.jpg", "RGB", {"exif": turned(n), "optimize": True}) for n in range(1, 9)),
        ("grey.webp", "L", {}),
        ("colour.webp", "RGB", {}),
        ("alpha.webp", "RGBA", {}),
        ("lossless.webp", "RGBA", {"lossless": True}),
        ("turned.webp", "RGB", {"exif": turned(6)}),
    ]
    for name, mode, options in files:
        source.convert(mode).save(FOLDER / name, **options)
    for name, size in {"interlaced.png": (23, 17), "interlaced-thin.png": (1, 3)}.items():
        (FOLDER / name).write_bytes(deep_interlaced_png(pattern(*size)[..., :3]))
    # These take several steps to decode.
    large = Image.fromarray(pattern(23, 17)[..., :3]).resize((700, 450), Image.Resampling.NEAREST)
    large.save(FOLDER / "large.png")
    large.save(FOLDER / "large.jpg", quality=10, progressive=True)
    large.save(FOLDER / "large.webp", lossless=True)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_files()
    lines = []
    for file in sorted(FOLDER.iterdir()):
        pixels = convert_to_rgb(ImageOps.exif_transpose(Image.open(file)), return_numpy=True)
        height, width, _ = pixels.shape
        lines.append(f"{file.name} {width} {height} {zlib.crc32(pixels.tobytes())}\n")
    (FOLDER / "pixels.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
