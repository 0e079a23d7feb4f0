"""Parley as an engine that is reached through gRPC, and gives a partial result for each chunk."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import soundfile

from bench.corpus import Clip
from bench.engines import Transcripts
from bench.process import Usage, two_cores
from bench.server import serve_alone
from bench.sockets.links import grpc_link, play


@dataclass(frozen=True)
class StreamedParley:
    program: Path
    model: Path
    family = "Parley"
    name = "Parley, one gRPC stream"

    def transcribe(
        self, clips: Sequence[Clip], env: Mapping[str, str]
    ) -> tuple[Usage, Transcripts]:
        """In a new server, which has heard none of the speech."""
        audio = [soundfile.read(clip.path, dtype="int16")[0].tobytes() for clip in clips]
        scratch = Path(env["PARLEY_CACHE"])
        with serve_alone(self.program, self.model, scratch, two_cores()[0]) as server:
            texts = asyncio.run(play(server, grpc_link, audio))
            usage = Usage(server.cpu_seconds(), server.take_peak_bytes())
        return usage, {clip.name: text for clip, text in zip(clips, texts, strict=True)}
