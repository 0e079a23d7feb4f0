"""What a client needs for one visit to the server."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from bench.server import Server
from bench.soak.ledger import Ledger
from bench.vosk_live import CHUNK_BYTES

CHAT = "chat"
ANSWERED = "answered"
CUT_OFF = "cut off"


@dataclass(frozen=True)
class Visit:
    server: Server
    ledger: Ledger
    recordings: Sequence[bytes]  # 16-bit samples
    draw: random.Random

    def recording(self) -> tuple[int, list[bytes]]:
        """The number of any one, and its chunks."""
        number = self.draw.randrange(len(self.recordings))
        audio = self.recordings[number]
        return number, [audio[at : at + CHUNK_BYTES] for at in range(0, len(audio), CHUNK_BYTES)]

    def question(self) -> str:
        """One of a few hundred, so that some come again and the KV cache fills."""
        topic = self.draw.choice(["river", "planet", "fruit", "city", "metal", "bird"])
        return f"I have {self.draw.randrange(50)} friends. Tell them about a {topic}."

    def cut(self, steps: int) -> int | None:
        """For one visit in three, the step at which it breaks off."""
        return self.draw.randrange(steps) if self.draw.random() < 1 / 3 else None
