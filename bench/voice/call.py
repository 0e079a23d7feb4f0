"""A caller on the realtime socket, whose microphone runs in real time."""

import base64
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from websockets.sync.client import ClientConnection, connect

from bench.process import BenchError

CHAT, SAY, VOICE = "chat", "say", "voice"
RATE = 16000
SOUND = "response.output_audio.delta"
_SOUND_BYTES_A_SECOND = 48000
_CHUNK = RATE // 50
_PATIENCE_SECONDS = 20
Samples = NDArray[np.int16]


@dataclass(frozen=True)
class Event:
    time: float  # On the clock of the caller's audio.
    fields: dict[str, Any]

    @property
    def type(self) -> str:
        return str(self.fields["type"])


class Call:
    """A chunk leaves once its last sample has been spoken."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._began = time.perf_counter()
        self._noise = np.random.default_rng(0)
        self.seconds = 0.0
        self.events: list[Event] = []

    def send(self, kind: str, **fields: object) -> None:
        self._socket.send(json.dumps({"type": kind, **fields}))

    def say(self, samples: Samples) -> None:
        for at in range(0, len(samples), _CHUNK):
            chunk = samples[at : at + _CHUNK]
            self.seconds += len(chunk) / RATE
            self._listen_until(self.seconds)
            self.send("input_audio_buffer.append", audio=base64.b64encode(chunk.tobytes()).decode())

    def wait(self, done: Callable[[], object]) -> None:
        """Sends the faint noise of a room meanwhile."""
        limit = self.seconds + _PATIENCE_SECONDS
        while not done():
            if self.seconds > limit:
                raise BenchError("the voice model does not answer")
            self.say(self._noise.integers(-16, 16, _CHUNK, dtype=np.int16))

    def of(self, kind: str, since: float = 0) -> list[Event]:
        return [event for event in self.events if event.type == kind and event.time >= since]

    def falls_silent(self, since: float) -> float:
        """When a player that has no delay first runs out of sound."""
        end = 0.0
        for event in self.of(SOUND):
            if since < end < event.time:
                break
            seconds = len(base64.b64decode(event.fields["delta"])) / _SOUND_BYTES_A_SECOND
            end = max(end, event.time) + seconds
        return end

    def _listen_until(self, seconds: float) -> None:
        while (left := self._began + seconds - time.perf_counter()) > 0:
            try:
                message = self._socket.recv(left)
            except TimeoutError:
                return
            self.events.append(Event(time.perf_counter() - self._began, json.loads(message)))
            if self.events[-1].type == "error":
                raise BenchError(f"the voice model says: {self.events[-1].fields['error']}")


@contextmanager
def call(address: str, instructions: str) -> Iterator[Call]:
    with connect(f"ws://{address}/v1/realtime?model={VOICE}", compression=None) as socket:
        audio = {"input": {"format": {"type": "audio/pcm", "rate": RATE}}}
        session = {"instructions": instructions, "temperature": 0, "audio": audio}
        socket.send(json.dumps({"type": "session.update", "session": session}))
        for _ in ("created", "updated"):
            socket.recv(_PATIENCE_SECONDS)
        yield Call(socket)
