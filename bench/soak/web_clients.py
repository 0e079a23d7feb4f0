"""Visits over HTTP, WebSockets and Wyoming."""

import asyncio
import base64
import io
import json
import wave
from collections.abc import AsyncIterator

import aiohttp
import websockets
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncClient

from bench.server import MODEL
from bench.soak.ledger import expect
from bench.soak.visit import ANSWERED, CHAT, CUT_OFF, Visit
from bench.vosk_live import RATE


def _url(visit: Visit, path: str, scheme: str = "http") -> str:
    return f"{scheme}://{visit.server.addresses['HTTP']}{path}"


def _socket(url: str) -> websockets.connect:
    return websockets.connect(url, proxy=None, ping_interval=None, max_queue=None)


async def vosk(visit: Visit) -> str:
    """At up to real time."""
    number, chunks = visit.recording()
    messages: list[bytes | str] = [*chunks, '{"eof":1}']
    cut = visit.cut(len(messages))
    pause = visit.draw.choice([0, 0, 0.2])
    async with _socket(f"ws://{visit.server.addresses['Vosk']}/?sample_rate={RATE}") as socket:
        for message in messages[:cut]:
            await socket.send(message)
            await asyncio.sleep(pause)
        if cut is not None:
            socket.transport.abort()
            return CUT_OFF
        replies = [json.loads(reply) async for reply in socket]
    visit.ledger.settle(range(len(messages)), range(len(replies)))
    visit.ledger.expect_usual(("vosk", number), " ".join(r["text"] for r in replies if "text" in r))
    return ANSWERED


async def realtime(visit: Visit) -> str:
    number, chunks = visit.recording()
    settings = {"format": {"type": "audio/pcm", "rate": RATE}, "turn_detection": None}
    events = [
        {
            "type": "session.update",
            "session": {"type": "transcription", "audio": {"input": settings}},
        },
        *(
            {"type": "input_audio_buffer.append", "audio": base64.b64encode(chunk).decode()}
            for chunk in chunks
        ),
        {"type": "input_audio_buffer.commit"},
    ]
    cut = visit.cut(len(events))
    async with _socket(_url(visit, f"/v1/realtime?model={MODEL}", "ws")) as socket:
        for event in events[:cut]:
            await socket.send(json.dumps(event))
        if cut is not None:
            socket.transport.abort()
            return CUT_OFF
        while "transcript" not in (reply := json.loads(await socket.recv())):
            expect("error" not in reply, reply)
    visit.ledger.answered += 1
    visit.ledger.expect_usual(("realtime", number), reply["transcript"])
    return ANSWERED


async def wyoming(visit: Visit) -> str:
    number, chunks = visit.recording()
    cut = visit.cut(len(chunks))
    async with AsyncClient.from_uri(f"tcp://{visit.server.addresses['Wyoming']}") as client:
        for chunk in chunks[:cut]:
            await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
        if cut is not None:
            return CUT_OFF
        await client.write_event(AudioStop().event())
        reply = await client.read_event()
    expect(reply is not None and reply.type == "transcript", reply)
    visit.ledger.answered += 1
    visit.ledger.expect_usual(number, reply.data["text"] if reply else "")
    return ANSWERED


async def upload(visit: Visit) -> str:
    number, chunks = visit.recording()
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(b"".join(chunks))
    form = aiohttp.FormData({"model": MODEL})
    form.add_field("file", file.getvalue(), filename="call.wav")
    try:
        async with (
            asyncio.timeout(None if visit.cut(1) is None else visit.draw.uniform(0, 0.03)),
            aiohttp.ClientSession() as http,
            http.post(_url(visit, "/v1/audio/transcriptions"), data=form) as response,
        ):
            body = await response.json()
    except TimeoutError:
        return CUT_OFF
    expect(response.status == 200, body)
    visit.ledger.answered += 1
    visit.ledger.expect_usual(("upload", number), body["text"])
    return ANSWERED


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[str]:
    async for line in response.content:
        if line.startswith(b"data: "):
            yield line[6:].decode().strip()


async def chat(visit: Visit) -> str:
    question = visit.question()
    breaks_off = visit.cut(1) is not None
    body = {"model": CHAT, "messages": [{"role": "user", "content": question}], "stream": True}
    body |= {"temperature": 0, "max_tokens": 200 if breaks_off else 8, "ignore_eos": True}
    async with (
        aiohttp.ClientSession() as http,
        http.post(_url(visit, "/v1/chat/completions"), json=body) as response,
    ):
        expect(response.status == 200, response.status)
        if breaks_off:
            await anext(_events(response))
            response.close()
            return CUT_OFF
        events = [event async for event in _events(response)]
    expect(events[-1] == "[DONE]", events)
    choices = [json.loads(event)["choices"][0] for event in events[:-1]]
    visit.ledger.settle(["length"], filter(None, (each["finish_reason"] for each in choices)))
    visit.ledger.expect_usual(question, "".join(c["delta"].get("content") or "" for c in choices))
    return ANSWERED


async def bad_request(visit: Visit) -> str:
    path = visit.draw.choice(
        [
            "/v1/chat/completions",
            "/v1/audio/transcriptions",
            f"/v2/models/{MODEL}/infer",
            f"/v2/models/{CHAT}/generate_stream",
        ]
    )
    noise = visit.draw.randbytes(visit.draw.randrange(1, 100_000))
    body = visit.draw.choice([noise, b"[" * 10_000, b'{"model": 1}', b'{"inputs": [{}]}'])
    async with aiohttp.ClientSession() as http, http.post(_url(visit, path), data=body) as response:
        error = await response.text()
    expect(400 <= response.status < 500 and "error" in json.loads(error), (path, error))
    visit.ledger.answered += 1
    return ANSWERED
