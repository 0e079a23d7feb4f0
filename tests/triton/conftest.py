"""Tests in a real Triton. Run them with `./dev test triton`."""

from tests.e2e.conftest import data_dir, model_dir, parley, private_cache, sample, whisper_dir
from tests.e2e.server.conftest import built_models, speech

__all__ = [
    "built_models",
    "data_dir",
    "model_dir",
    "parley",
    "private_cache",
    "sample",
    "speech",
    "whisper_dir",
]
