"""make_references.py VOICE: writes phoneme_ids.json. Use the Python of `./dev bench speak`."""

import json
import sys
from pathlib import Path

from piper import PiperVoice

# eSpeak NG 1.51 and the 1.52 in piper-tts agree on these. They differ on "the apple", for example.
TEXTS = {
    "en": [
        "Hello, world.",
        "Is it raining? Yes! Take an umbrella.",
        "It costs 3.5 dollars, or 1,000 yen; nobody knows: ask again.",
        'She said, "Come in," and (quietly) closed the door.',
        "The train leaves at 10:45 on the 3rd of May",
        "Wait — what happened?",
        "Don't touch John's well-known café.",
        "NASA and the BBC wrote to info@example.com about 50% of it.",
        "Bring fruit, e.g. apples and pears.",
        "Really?! That was\nwrapped over two lines.",
        "-q cat --help <b>bold</b> & more",
    ],
    "en-us": ["The quick brown fox jumps over the lazy dog, doesn't it?"],
    "de": ["Guten Morgen, wie geht es Ihnen?", "Das sind 12,6 Kilo Äpfel."],
    "fr": ["Bonjour, comment allez-vous ?", "Les enfants jouent au football."],
    "es": ["¿Dónde está la estación? Muy cerca."],
}

if __name__ == "__main__":
    voice = PiperVoice.load(sys.argv[1])
    lines = []
    for language, texts in TEXTS.items():
        voice.config.espeak_voice = language
        for text in texts:
            ids = [voice.phonemes_to_ids(sentence) for sentence in voice.phonemize(text)]
            lines.append(json.dumps([language, text, ids], ensure_ascii=False, separators=",:"))
    Path(__file__).with_name("phoneme_ids.json").write_text("[" + ",\n".join(lines) + "]\n")
