"""What a server holds while it has no work."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc import service_pb2_grpc

from bench.server import Server
from bench.soak.grpc_clients import connect, make_request, output, prompt
from bench.soak.ledger import expect
from bench.soak.visit import CHAT, Visit

_GAUGES = {
    "parley_open_sequences": "Open sequences",
    "parley_live_streams": "Live streams",
    "nv_inference_pending_request_count": "Unanswered requests",
}


async def _read_metrics(server: Server) -> Counter[str]:
    url = f"http://{server.addresses['metrics']}/metrics"
    async with aiohttp.ClientSession() as http, http.get(url) as response:
        page = await response.text()
    sums: Counter[str] = Counter()
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            sums[sample.name] += int(sample.value)
    return sums


def _own_threads(server: Server) -> int:
    """Without gRPC's pool, which sizes itself and may keep a thread after a busy spell."""
    count = 0
    for thread in (server.proc / "task").iterdir():
        with suppress(OSError):  # It has just ended.
            count += (thread / "comm").read_text() != "event_engine\n"
    return count


async def take_census(server: Server) -> dict[str, int]:
    files = (server.proc / "maps").read_text().splitlines()
    census = {
        "Threads": _own_threads(server),
        "Descriptors": len(list((server.proc / "fd").iterdir())),
        "Mappings of models' files": sum("/" in line and ".so" not in line for line in files),
    }
    metrics = await _read_metrics(server)
    return census | {title: metrics[name] for name, title in _GAUGES.items()}


def leaks(before: dict[str, int], after: dict[str, int]) -> list[str]:
    return [name for name in before if after[name] > before[name]]


async def await_rest(server: Server, before: dict[str, int], seconds: float) -> dict[str, int]:
    """Abandoned sequences expire only after a while."""
    deadline = time.monotonic() + seconds
    while leaks(before, after := await take_census(server)) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    return after


async def fill_kv_cache(visit: Visit, tokens: int) -> None:
    """A prompt that needs the whole cache can run only if no page has leaked."""
    request = make_request(CHAT, prompt("a" + " a" * (tokens - 1), max_tokens=1))
    async with connect(visit) as channel:
        response = await service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    result = json.loads(output(response, "RESULT"))
    expect(result["prompt_tokens"] >= tokens, result)
