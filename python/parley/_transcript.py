"""What a recognizer gives. Times are seconds from the start of the audio."""

import reprlib
from dataclasses import dataclass
from typing import Any

from parley import _native

_short = reprlib.Repr()
_short.maxstring = 200


@dataclass(slots=True, repr=False)
class Word:
    text: str
    start: float
    end: float
    confidence: float = 1.0
    attached: bool = False
    """It follows the word before with no space, as in Chinese."""

    def __repr__(self) -> str:
        return f"Word({self.text!r}, {self.start:.2f}-{self.end:.2f} s, {self.confidence:.0%})"


@dataclass(slots=True)
class Alternative:
    text: str
    score: float
    """Only differences between alternatives mean anything."""


@dataclass(slots=True, repr=False)
class Segment:
    """An utterance."""

    text: str
    start: float
    end: float
    words: list[Word]
    final: bool
    """False for a stream's partial result, which has no words and which later ones replace."""
    channel: int | None
    """From 1, with separate_channels."""
    language: str | None
    alternatives: list[Alternative]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        channel = f", channel {self.channel}" if self.channel else ""
        partial = "" if self.final else ", partial"
        return f"Segment({self.text!r}, {self.start:.2f}-{self.end:.2f} s{channel}{partial})"


@dataclass(slots=True, repr=False)
class Transcript:
    text: str
    segments: list[Segment]
    duration: float
    language: str | None
    """That of the first segment, if the model tells it."""
    warnings: list[str]

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    def srt(self, *, max_line_width: int | None = None, max_lines: int | None = None) -> str:
        """SubRip subtitles of the words, with any corrections that you have made to those."""
        return self._subtitles(False, max_line_width=max_line_width, max_lines=max_lines)

    def vtt(self, *, max_line_width: int | None = None, max_lines: int | None = None) -> str:
        """As srt, in WebVTT."""
        return self._subtitles(True, max_line_width=max_line_width, max_lines=max_lines)

    def _subtitles(self, vtt: bool, **layout: int | None) -> str:
        segments = [
            (each.channel or 0, [(w.text, w.start, w.end, w.attached) for w in each.words])
            for each in self.segments
        ]
        return _native.subtitles(segments, self.duration, vtt, layout)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        language = f", {self.language}" if self.language else ""
        return f"Transcript({_short.repr(self.text)}, {self.duration:.2f} s{language})"


def segment_of(fields: Any) -> Segment:
    text, start, end, words, final, channel, language, alternatives = fields
    words = words and [Word(*word) for word in words]
    alternatives = alternatives and [Alternative(*each) for each in alternatives]
    return Segment(text, start, end, words, final, channel or None, language or None, alternatives)


def transcript_of(fields: Any) -> Transcript:
    text, segments, duration, language, warnings = fields
    return Transcript(text, list(map(segment_of, segments)), duration, language or None, warnings)
