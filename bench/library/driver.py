"""driver.py MODEL files|nowait|threads|asyncio FILE...: prints the CPU seconds, then the texts.

Each live stream is ten seconds of the file, in chunks of 0.2 s that come in real time.
"""

import asyncio
import sys
import time
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import parley

RATE = 16000
CHUNK = RATE // 5
CHUNKS = 50

Call = Sequence[tuple[float, bytes]]  # each chunk, after the time at which it is due


def calls_in(path: str) -> list[Call]:
    samples = array("h", parley.read_audio(path).encode("pcm"))
    chunks = [samples[at : at + CHUNK].tobytes() for at in range(0, len(samples), CHUNK)]
    count, start = len(chunks) // CHUNKS, time.monotonic()
    return [
        [(start + 0.2 * (n + call / count), chunks[call * CHUNKS + n]) for n in range(CHUNKS)]
        for call in range(count)
    ]


def in_one_thread(recognizer: parley.Recognizer, calls: list[Call]) -> list[str]:
    streams = [recognizer.stream(RATE) for _ in calls]
    for number in range(CHUNKS):
        for stream, call in zip(streams, calls, strict=True):
            due, chunk = call[number]
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            stream.push_nowait(chunk)
    return [stream.finish().text for stream in streams]


def in_threads(recognizer: parley.Recognizer, calls: list[Call]) -> list[str]:
    def hear(call: Call) -> str:
        stream = recognizer.stream(RATE)
        for due, chunk in call:
            time.sleep(max(0, due - time.monotonic()))
            stream.push(chunk)
        return stream.finish().text

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(hear, calls))


async def in_tasks(recognizer: parley.Recognizer, calls: list[Call]) -> list[str]:
    async def hear(call: Call) -> str:
        stream = recognizer.stream(RATE)
        for due, chunk in call:
            await asyncio.sleep(due - time.monotonic())
            await stream.push_async(chunk)
        return (await stream.finish_async()).text

    return await asyncio.gather(*map(hear, calls))


def main(model: str, work: str, *files: str) -> None:
    recognizer = parley.Recognizer(model)
    calls = [] if work == "files" else calls_in(files[0])
    before = time.process_time()
    if work == "files":
        texts = [result.text for result in recognizer.transcribe_many(files)]
    elif work == "nowait":
        texts = in_one_thread(recognizer, calls)
    elif work == "threads":
        texts = in_threads(recognizer, calls)
    else:
        texts = asyncio.run(in_tasks(recognizer, calls))
    print(time.process_time() - before, *texts, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
