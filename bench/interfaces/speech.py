"""Recognition, of a whole recording and of the same audio as a live stream."""

import asyncio
import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import soundfile
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop

from bench.corpus import Clip
from bench.interfaces.clients import TRITON, Clients, read_event
from bench.interfaces.timing import Call, Timing, time_calls
from bench.process import BenchError
from bench.server import MODEL
from bench.sockets.links import Opener, chunks, grpc_link, play, vosk_link
from bench.vosk_live import RATE
from bench.word_errors import count_errors, plain

WITH_PARTIAL_RESULTS = ("gRPC stream", "Vosk", "Realtime")


@dataclass(frozen=True)
class Recording:
    pcm: bytes
    wav: bytes
    text: str

    def scored(self, transcribe: Callable[["Recording"], str]) -> Call:
        def call(_: int) -> str:
            scored = count_errors({"": self.text}, {"": plain(transcribe(self))})
            return f"{scored.errors} errors in {scored.words} words"

        return call


def join(clips: Sequence[Clip], seconds: float) -> Recording:
    """The first clips that fill that time, from across the corpus."""
    parts, texts = [], []
    for index in np.random.default_rng(1).permutation(len(clips)):
        parts.append(soundfile.read(clips[index].path, dtype="int16")[0])
        texts.append(clips[index].text)
        if sum(map(len, parts)) >= seconds * RATE:
            break
    samples, wav = np.concatenate(parts), io.BytesIO()
    soundfile.write(wav, samples, RATE, format="WAV")
    return Recording(samples.tobytes(), wav.getvalue(), " ".join(texts))


def _upload(clients: Clients, audio: Recording) -> str:
    return clients.openai.audio.transcriptions.create(model=MODEL, file=("a.wav", audio.wav)).text


def _tensors(clients: Clients, protocol: str, audio: Recording) -> str:
    return str(clients.infer(protocol, {"AUDIO": [[audio.wav]]}, "TEXT").item().decode())


async def _wyoming(clients: Clients, audio: Recording) -> str:
    async with clients.wyoming() as client:
        await client.write_event(AudioStart(RATE, 2, 1).event())
        for chunk in chunks(audio.pcm):
            await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
        await client.write_event(AudioStop().event())
        return str(Transcript.from_event(await read_event(client)).text)


def _realtime(clients: Clients, audio: Recording) -> str:
    settings: Any = {"input": {"format": {"type": "audio/pcm", "rate": RATE}}}
    with clients.openai.realtime.connect(model=MODEL) as connection:
        connection.session.update(session={"type": "transcription", "audio": settings})
        for chunk in chunks(audio.pcm):
            connection.input_audio_buffer.append(audio=base64.b64encode(chunk).decode())
            clients.server.wait_until_idle()
        connection.input_audio_buffer.commit()
        clients.server.wait_until_idle()
        connection.input_audio_buffer.clear()  # Its answer marks the end.
        texts = []
        for event in connection:
            if event.type == "conversation.item.input_audio_transcription.completed":
                texts.append(event.transcript)
            elif event.type == "input_audio_buffer.cleared":
                return " ".join(texts)
    raise BenchError("the realtime socket closed early")


def measure(clients: Clients, clips: Sequence[Clip], rounds: int) -> list[Timing]:
    whole: dict[str, Callable[[Recording], str]] = {
        "OpenAI": partial(_upload, clients),
        **{protocol: partial(_tensors, clients, protocol) for protocol in TRITON},
        "Wyoming": lambda audio: asyncio.run(_wyoming(clients, audio)),
    }

    def stream(opener: Opener, audio: Recording) -> str:
        return asyncio.run(play(clients.server, opener, [audio.pcm], live=True))[0]

    live: dict[str, Callable[[Recording], str]] = {
        "gRPC stream, finals only": partial(stream, partial(grpc_link, partial_text=False)),
        "gRPC stream": partial(stream, grpc_link),
        "Vosk": partial(stream, vosk_link),
        "Realtime": partial(_realtime, clients),
    }
    timings = []
    for audio in (join(clips, 0), join(clips, 60)):
        for kind, ways in {"a recording": whole, "a live stream": live}.items():
            work = f"{len(audio.pcm) / 2 / RATE:.0f} s as {kind}"
            calls = {name: audio.scored(way) for name, way in ways.items()}
            timings += time_calls(clients.server, work, calls, rounds)
    return timings
