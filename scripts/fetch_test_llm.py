"""Puts one of the SmolLM2 chat models (Hugging Face, Apache-2.0) into a folder, for tests alone.

It uses huggingface_hub, so that a fault in Parley's own downloads fails only their tests.
"""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

COMMITS = {
    "SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
}
FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


def fetch(folder: Path) -> None:
    """The folder's name says which model."""
    work = folder.with_name(folder.name + ".part")
    snapshot_download(
        f"HuggingFaceTB/{folder.name}",
        revision=COMMITS[folder.name],
        allow_patterns=FILES,
        local_dir=work,
        token=False,
    )
    # Without a network, the call above is content with whatever the folder holds.
    if missing := [name for name in FILES if not (work / name).is_file()]:
        sys.exit(f"cannot download {', '.join(missing)}; check the network and run this again")
    work.rename(folder)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
