"""The parts that set Parley against its own plain decode."""

from dataclasses import asdict
from functools import partial

from bench.llm.race import race
from bench.llm.speed import DECODE, random_prompts
from bench.llm.workers import Reply, Setup, Worker
from bench.process import BenchError
from bench.report import Findings, table, verdict

IDLE_SESSIONS = 200
IDLE_TOKENS = 24
EDIT_TOKENS = 128
EDIT_PROMPT = """\
Correct the spelling mistakes in this text, and change nothing else.

The island's library opens at nine on weekdays and at ten on Saturdays. Visitors may borow up to \
six books at a time, and keep them for three weeks. Books that come from the mainland arive on the \
Tuesday ferry, unless the weather keeps it in the harbour. The reading room on the upper floor has \
twelve desks, a map of the coast and a small colection of letters from former lighthouse keepers. \
Children are welcome in every room, but they must be with an adult after six in the evening. If \
you loose your card, ask at the front desk and we will print a new one while you wait."""


def idle(setup: Setup) -> Findings:
    threads = max(setup.threads)
    with setup.parley("int8", threads) as alone, setup.parley("int8", threads) as crowded:
        alone.ask("load")
        crowded.ask("idle", prompts=random_prompts(IDLE_SESSIONS, IDLE_TOKENS))
        workers = {"alone": alone, "crowded": crowded}
        # More rounds than elsewhere, since the target is near the noise.
        results = race(
            {name: {"": partial(DECODE.rate, worker)} for name, worker in workers.items()},
            3 * setup.repeats,
        )
    slowdown = results["alone"].rate / results["crowded"].rate - 1
    row = {
        "Threads": str(threads),
        "Alone": str(results["alone"]),
        "Beside them": str(results["crowded"]),
        "Slower by": f"{slowdown:+.1%}",
        "Under 5%": verdict(slowdown < 0.05),
    }
    text = f"Tokens a second of one session at 8 bits. Each idle one holds {IDLE_TOKENS} tokens."
    figures = {name: asdict(result) for name, result in results.items()}
    return Findings(f"{IDLE_SESSIONS} idle sessions", [text, table([row])], figures)


def _speculate(worker: Worker, kind: str, rounds: int) -> tuple[float, dict[str, str], Reply]:
    replies: dict[str, Reply] = {}

    def rate(speculation: str) -> float:
        reply = worker.ask("chat", text=EDIT_PROMPT, tokens=EDIT_TOKENS, speculation=speculation)
        if any(reply["text"] != other["text"] for other in replies.values()):
            raise BenchError("the greedy answer differs between runs")
        if reply["tokens"] < 2:
            raise BenchError("the model's answer is too short to time")
        replies[speculation] = reply
        return float((reply["tokens"] - 1) / reply["decode_seconds"])

    worker.ask("load")
    results = race({name: {"": partial(rate, name)} for name in ("off", kind)}, rounds)
    ratio, reply = results[kind].rate / results["off"].rate, replies[kind]
    row = {
        "Answer tokens": str(reply["tokens"]),
        "Plain": str(results["off"]),
        "Speculating": str(results[kind]),
        "Guesses accepted": f"{reply['accepted']} of {reply['guessed']}",
        "Times as fast": f"{ratio:.2f}",
    }
    return ratio, row, {name: asdict(r) for name, r in results.items()} | {"answer": reply["text"]}


def lookup(setup: Setup) -> Findings:
    rows, figures = [], {}
    for threads in sorted(setup.threads, reverse=True):
        with setup.parley("int8", threads) as worker:
            ratio, row, figures[str(threads)] = _speculate(worker, "lookup", setup.repeats)
        rows.append({"Threads": str(threads)} | row | {"1.5×": verdict(ratio >= 1.5)})
    text = "Tokens a second at 8 bits, while the model corrects the spelling of a paragraph."
    return Findings("Speculation by lookup", [text, table(rows)], {"threads": figures})


def draft(setup: Setup) -> Findings:
    if setup.large_model is None:
        raise BenchError("name the model to draft for with --large-model")
    threads = max(setup.threads)
    with setup.parley("int8", threads, drafted=True) as worker:
        _, row, figures = _speculate(worker, "draft", setup.repeats)
    text = (
        "Tokens a second of the large model at 8 bits on that task, with the small one's guesses."
    )
    rows = [{"Threads": str(threads)} | row]
    return Findings("Speculation with a draft model", [text, table(rows)], figures)
