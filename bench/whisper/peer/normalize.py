"""Prints texts as Whisper's normalizers spell them. A JSON file gives {name: [language, text]}."""

import json
import sys
from pathlib import Path

from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

if __name__ == "__main__":
    english, basic = EnglishTextNormalizer(), BasicTextNormalizer()
    texts = json.loads(Path(sys.argv[1]).read_bytes()).items()
    print(json.dumps({name: (english if code == "en" else basic)(t) for name, (code, t) in texts}))
