"""Runs the clients side by side, and judges what is left."""

import asyncio
import random
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from bench.report import Findings, table, verdict
from bench.server import MODEL, Server, start_parley
from bench.soak import grpc_clients, web_clients
from bench.soak.census import await_rest, fill_kv_cache, leaks
from bench.soak.ledger import Ledger
from bench.soak.visit import ANSWERED, CHAT, CUT_OFF, Visit

Client = Callable[[Visit], Awaitable[str]]

CLIENTS: Sequence[Client] = [
    grpc_clients.speech_stream,
    grpc_clients.unary_sequence,
    grpc_clients.session,
    web_clients.vosk,
    web_clients.realtime,
    web_clients.wyoming,
    web_clients.upload,
    web_clients.chat,
    web_clients.bad_request,
]
MAX_GROWTH = 0.05
_KV_CACHE_MB = 12
_KV_TOKENS = 500  # all but a page or two of that, with SmolLM2-135M
_PATIENCE_SECONDS = 120
_LEAST_SECONDS_FOR_GROWTH = 600


@dataclass(frozen=True)
class Plan:
    program: Path
    speech_model: Path
    language_model: Path
    recordings: Sequence[bytes]
    seconds: float
    clients: int
    reload_seconds: float
    seed: int


async def _visit(client: Client, visit: Visit) -> None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            outcome = await client(visit)
    except Exception as error:
        outcome = "faults"
        visit.ledger.faults.append(f"{client.__name__}: {error!r}")
        print(visit.ledger.faults[-1], file=sys.stderr)
        await asyncio.sleep(1)
    visit.ledger.visits[client.__name__, outcome] += 1


async def _load(plan: Plan, visit: Visit) -> list[int]:
    """Returns the resident bytes at each second."""
    end = time.monotonic() + plan.seconds
    resident = []

    async def repeat(clients: Sequence[Client], pause: float, seed: int) -> None:
        own = replace(visit, draw=random.Random(seed))
        while time.monotonic() + pause < end:
            await asyncio.sleep(pause)
            await _visit(own.draw.choice(clients), own)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(repeat([grpc_clients.reload], plan.reload_seconds, plan.seed))
        for _ in range(plan.clients):
            tasks.create_task(repeat(CLIENTS, 0, visit.draw.getrandbits(64)))
        while time.monotonic() < end:
            resident.append(visit.server.resident_bytes())
            await asyncio.sleep(1)
    return resident


def _judge_memory(resident: Sequence[int], seconds: float, failures: dict[str, str]) -> str:
    size = max(len(resident) // 4, 1)
    quarters = [median(resident[at * size :][:size] or resident) / 1e6 for at in range(4)]
    growth = quarters[3] / quarters[1] - 1
    text = (
        f"Median resident memory in each quarter: {', '.join(f'{mb:.0f}' for mb in quarters)} MB."
    )
    if seconds < _LEAST_SECONDS_FOR_GROWTH:
        return f"{text} The run is too short to show whether it levels off."
    if growth > MAX_GROWTH:
        failures["Memory"] = f"grew by {growth:.1%}"
    return (
        f"{text} From the second to the last: {growth:+.1%}. "
        f"Target, at most {MAX_GROWTH:+.0%}: {verdict(growth <= MAX_GROWTH)}."
    )


async def _soak(plan: Plan, server: Server) -> Findings:
    ledger = Ledger()
    visit = Visit(server, ledger, plan.recordings, random.Random(plan.seed))
    # Some threads and descriptors come with their first use.
    for client in [*CLIENTS, grpc_clients.reload]:
        await _visit(client, visit)
    idle = {"Open sequences": 0, "Live streams": 0, "Unanswered requests": 0}
    before = await await_rest(server, idle, _PATIENCE_SECONDS) | idle
    resident = await _load(plan, visit)
    await fill_kv_cache(visit, _KV_TOKENS)
    after = await await_rest(server, before, _PATIENCE_SECONDS)

    failures = dict.fromkeys(leaks(before, after), "leaked")
    if ledger.faults:
        failures["Clients"] = f"{len(ledger.faults)} faults, the first in {ledger.faults[0]}"
    visits = [
        {"Client": name}
        | {way.capitalize(): str(ledger.visits[name, way]) for way in (ANSWERED, CUT_OFF, "faults")}
        for name in sorted({name for name, _ in ledger.visits})
    ]
    blocks = [
        f"{plan.clients} clients for {plan.seconds:g} s: {ledger.answered:,} requests were "
        f"answered once each, with {len(ledger.faults)} faults.",
        table(visits),
        table(
            [{"At rest": k, "Before": str(n), "After": str(after[k])} for k, n in before.items()]
        ),
        _judge_memory(resident, plan.seconds, failures),
    ]
    figures = {"answered": ledger.answered, "visits": visits, "before": before, "after": after}
    return Findings("Soak", blocks, figures | {"resident_bytes": resident}, failures)


def soak(plan: Plan, scratch: Path) -> Findings:
    flags = [f"--model={MODEL}={plan.speech_model}", f"--model={CHAT}={plan.language_model}"]
    flags += ["--model-control-mode=explicit", "--wyoming-port=0", "--socket-idle-secs=600"]
    flags += [f"--kv-cache-mb={_KV_CACHE_MB}", "--idle-timeout-secs=5"]
    with start_parley(plan.program, flags, scratch, None) as server:
        return asyncio.run(_soak(plan, server))
