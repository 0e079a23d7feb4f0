"""Prints the texts of a JSON file's object as Whisper's English normalizer spells them."""

import json
import sys
from pathlib import Path

from whisper_normalizer.english import EnglishTextNormalizer

if __name__ == "__main__":
    normalize = EnglishTextNormalizer()
    texts = json.loads(Path(sys.argv[1]).read_bytes())
    print(json.dumps({name: normalize(text) for name, text in texts.items()}))
