"""Speech recognition, speech output and language models, in your own process.

>>> import parley
>>> parley.transcribe("talk.mp4").text
"""

from parley import _native
from parley._answers import Answer, AnswerStream, Candidate, TokenScore, ToolCall, Usage
from parley._audio import Audio, AudioSource, read_audio, read_audio_async
from parley._content import Content, Image
from parley._engine import Engine
from parley._progress import Progress
from parley._recognizer import Recognizer, transcribe, transcribe_async
from parley._session import Session, SessionState
from parley._stream import Stream
from parley._synthesizer import Speech, Synthesizer
from parley._transcript import Alternative, Segment, Transcript, Word

__version__: str = _native.VERSION
__all__ = [
    "Alternative",
    "Answer",
    "AnswerStream",
    "Audio",
    "AudioSource",
    "Candidate",
    "Content",
    "Engine",
    "Image",
    "Progress",
    "Recognizer",
    "Segment",
    "Session",
    "SessionState",
    "Speech",
    "Stream",
    "Synthesizer",
    "TokenScore",
    "ToolCall",
    "Transcript",
    "Usage",
    "Word",
    "read_audio",
    "read_audio_async",
    "set_threads",
    "transcribe",
    "transcribe_async",
]


def set_threads(count: int) -> None:
    """Sets the size of the pool that all models share. Call it before loading one."""
    _native.set_threads(count)
