"""Writes reference.f32: what onnxruntime and tokenizers make of texts.json with all-MiniLM-L6-v2.

No test runs this. From the project's root, with the packages of bench/whisper/requirements.txt:

    python -m tests.embedding.make_references FOLDER
"""

import json
import sys
from pathlib import Path

from bench.embeddings.peer import Encoder

HERE = Path(__file__).parent

if __name__ == "__main__":
    texts = json.loads((HERE / "texts.json").read_text(encoding="utf-8"))
    Encoder(Path(sys.argv[1]), threads=1).embed(texts, batch=1).tofile(HERE / "reference.f32")
