"""Compares Whisper's text with the words of the sample recording."""

import re


def plain_words(text):
    """In lower case, without punctuation, and with the sample's one number as a word."""
    return " ".join(re.findall(r"\w+", text.lower().replace("7", "seven")))
