"""Many recordings at once, at a server with little memory."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import aiohttp

from bench.corpus import Clip
from bench.report import Findings, table, verdict
from bench.server import MODEL, Server

BUDGET_MB = 320
_MOST_OF_BUDGET = 1.1
_UPLOADS = 250
_SECONDS = 12


async def _upload(server: Server, clip: Clip, count: int) -> list[str | None]:
    """The texts, with None for each refusal."""
    url = f"http://{server.addresses['HTTP']}/v1/audio/transcriptions"
    audio = clip.path.read_bytes()

    async def one(session: aiohttp.ClientSession) -> str | None:
        form = aiohttp.FormData({"model": MODEL, "response_format": "text"})
        form.add_field("file", audio, filename=clip.path.name)
        async with session.post(url, data=form) as response:
            return await response.text() if response.ok else None

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(one(session) for _ in range(count)))


def measure_uploads(
    start: Callable[[], AbstractContextManager[Server]], clips: Sequence[Clip]
) -> Findings:
    clip = min(clips, key=lambda clip: abs(clip.seconds - _SECONDS))
    with start() as server:
        began = time.monotonic()
        texts = asyncio.run(_upload(server, clip, _UPLOADS))
        seconds = time.monotonic() - began
        (alone,) = asyncio.run(_upload(server, clip, 1))
        peak_mb = server.take_peak_bytes() / 2**20
    right = texts.count(alone) if alone else 0
    row = {
        "Answered as one alone is": f"{right} of {_UPLOADS}",
        "Times real time": f"{_UPLOADS * clip.seconds / seconds:.0f}",
        f"Peak of {BUDGET_MB} MiB": f"{peak_mb:.0f} ({peak_mb / BUDGET_MB:.0%})",
        f"Target, {_MOST_OF_BUDGET:.0%}": verdict(
            right == _UPLOADS and peak_mb <= _MOST_OF_BUDGET * BUDGET_MB
        ),
    }
    figures = {"uploads": _UPLOADS, "right": right, "seconds": seconds, "peak_mb": peak_mb}
    return Findings("Uploads", [table([row])], figures)
