"""Live streams at half the core's capacity, while a chat takes all that they leave."""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from bench import live
from bench.corpus import Clip
from bench.live import Run
from bench.process import BenchError
from bench.report import Findings, table, verdict
from bench.server import MODEL, Server, without_errors
from bench.voice.call import CHAT

_FIRST_STREAMS = 100
_WARMUP_SECONDS = 3


def _row(name: str, run: Run | None, tokens_per_second: float | None) -> dict[str, str]:
    final = run.final_ms if run else {"count": 0}
    spread = " / ".join(f"{final[key]:.0f}" for key in ("p50", "p95", "p99") if final["count"])
    return {
        "Load": name,
        "Streams": str(run.streams) if run else "",
        "Final p50 / p95 / p99, ms": spread,
        "Finals": str(final["count"] or ""),
        "Chat, tokens/s": "" if tokens_per_second is None else f"{tokens_per_second:.1f}",
    }


def measure_beside_chat(
    server: Server, clips: Sequence[Clip], seconds: float, load_core: int
) -> Findings:
    def streams(count: int, duration: float = seconds) -> Run:
        flags = {"model": MODEL, "streams": count, "timeout-secs": 2}
        flags |= {"warmup-secs": _WARMUP_SECONDS, "duration-secs": duration}
        began, cpu = time.monotonic(), server.cpu_seconds()
        run = server.load(clips, flags, load_core)
        busy = (server.cpu_seconds() - cpu) / (time.monotonic() - began)
        print(f"{count} live streams: {run['final_ms']}", file=sys.stderr, flush=True)
        return Run(count, run["partial_ms"], run["final_ms"], run["errors"], busy)

    def chat(duration: float) -> float:
        flags = {"model": CHAT, "sessions": 1}
        flags |= {"warmup-secs": _WARMUP_SECONDS, "duration-secs": duration}
        run = server.load([], flags, load_core)
        return float(without_errors(run | {"streams": 1})["tokens_per_second"])

    server.transcribe(clips)
    runs = live.search(streams, _FIRST_STREAMS)
    capacity = live.most_streams(runs)
    if capacity < 2:
        raise BenchError("fewer than two live streams hold; is the machine busy?")
    alone = chat(seconds / 2)
    with ThreadPoolExecutor() as pool:
        # The streams start later, since their recordings are read first. The chat outlasts them.
        chatting = pool.submit(chat, 2 * seconds + 2)
        shared = streams((capacity + 1) // 2, 2 * seconds)
        beside = chatting.result()
    met = shared.holds and beside > 0
    rows = [
        _row("Streams alone, at capacity", next(r for r in runs if r.streams == capacity), None),
        _row("The chat alone", None, alone),
        _row("Half the streams, and the chat", shared, beside),
    ]
    blocks = [
        "One core. The chat sends prompts of 64 words and reads answers of 64 tokens without rest.",
        table(rows),
        f"Target, a p99 final latency within {live.BOUND_MS} ms: {verdict(met)}.",
    ]
    figures = {
        "search": list(map(asdict, runs)),
        "capacity": capacity,
        "beside_chat": asdict(shared),
        "tokens_per_second": {"alone": alone, "beside_streams": beside},
        "met": met,
    }
    return Findings("Live streams beside a chat", blocks, figures)
