"""Puts a checkpoint from the hub into a folder, for tests and benchmarks alone.

It uses huggingface_hub, so that a fault in Parley's own downloads fails only their tests.
"""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

COMMON_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]
SPECIAL_TOKENS = "special_tokens_map.json"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# The commit of each, and its files. Parakeet is under CC-BY-4.0, the Piper voice under the MIT
# License, and the others under the Apache License 2.0.
CHECKPOINTS: dict[str, tuple[str, list[str]]] = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": (
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        [*COMMON_FILES, SPECIAL_TOKENS],
    ),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": (
        "31b70e2e869a7173562077fd711b654946d38674",
        [*COMMON_FILES, SPECIAL_TOKENS],
    ),
    "HuggingFaceTB/SmolVLM-256M-Instruct": (
        "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
        [
            *COMMON_FILES,
            SPECIAL_TOKENS,
            "chat_template.json",
            "preprocessor_config.json",
            "processor_config.json",
        ],
    ),
    "Xenova/all-MiniLM-L6-v2": (
        "751bff37182d3f1213fa05d7196b954e230abad9",
        ["config.json", "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"],
    ),
    "nvidia/parakeet-tdt-0.6b-v3": (
        "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
        [*COMMON_FILES, "processor_config.json"],
    ),
    "openai/whisper-base": (
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        [*COMMON_FILES, SPECIAL_TOKENS, "preprocessor_config.json"],
    ),
    "openai/whisper-tiny": (
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        [*COMMON_FILES, SPECIAL_TOKENS, "preprocessor_config.json"],
    ),
    "rhasspy/piper-voices": (
        "787e2bde51f316fdd6727dbe37b765f37c766413",
        [PIPER_VOICE, f"{PIPER_VOICE}.json"],
    ),
}


def fetch(folder: Path) -> None:
    """The folder's name says which model."""
    (name,) = (name for name in CHECKPOINTS if name.endswith(f"/{folder.name}"))
    commit, files = CHECKPOINTS[name]
    work = folder.with_name(folder.name + ".part")
    snapshot_download(name, revision=commit, allow_patterns=files, local_dir=work, token=False)
    # Without a network, the call above is content with whatever the folder holds.
    if missing := [file for file in files if not (work / file).is_file()]:
        sys.exit(f"cannot download {', '.join(missing)}; check the network and run this again")
    work.rename(folder)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
