"""Puts the weights of Silero VAD (Silero Team, MIT) and their licence into a folder."""

import sys
from pathlib import Path

from scripts import wheels

WHEEL = "silero-vad==6.3"
SHA256 = "4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90"
FILES = [
    "silero_vad/data/silero_vad_16k.safetensors",
    "silero_vad/data/silero_vad_16k_op15.onnx",  # which the tests compare with
    "silero_vad-6.3.dist-info/licenses/LICENSE",
]


def fetch(folder: Path) -> None:
    with wheels.work_folder(folder) as work:
        wheels.unpack(WHEEL, SHA256, work)
        (kept := work / "kept").mkdir()
        for file in map(Path, FILES):
            (work / file).rename(kept / file.name)
        kept.rename(folder)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
