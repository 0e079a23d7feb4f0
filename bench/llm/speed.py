"""The parts that set Parley's speed against llama.cpp's."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any

from bench.llm.race import Result, race
from bench.llm.workers import Setup, Worker
from bench.report import Findings, table, verdict

type Row = dict[str, str]

BITS = {"int8": "8", "int4": "4"}
DECODE_SHARES = {"int8": 0.85, "int4": 0.75}
_ATTENTION = {"flash": {"flash_attn_type": 1}, "no flash": {"flash_attn_type": 0}}
_LAYOUTS = {"split KV": {"kv_unified": False}, "unified KV": {"kv_unified": True}}
_SLICES = {"ubatch 512": {"n_ubatch": 512}, "ubatch 128": {"n_ubatch": 128}}


def _with_attention(others: dict[str, Any]) -> dict[str, dict[str, int]]:
    return {f"{a}, {b}": _ATTENTION[a] | others[b] for a in _ATTENTION for b in others}


def random_prompts(count: int, length: int, shared: int = 0) -> list[list[int]]:
    """Ids that are in any real vocabulary. Prompts differ from their first own token on."""
    chance = random.Random(length)
    prefix = chance.choices(range(1000, 30000), k=shared)
    firsts = chance.sample(range(1000, 30000), count)
    return [[*prefix, first, *chance.choices(range(1000, 30000), k=length - 1)] for first in firsts]


@dataclass(frozen=True)
class Work:
    prompts: list[list[int]]
    tokens: int  # Of each answer.
    counted: int  # The tokens of the rate.
    clock: str = "seconds"

    def rate(self, worker: Worker, **more: object) -> float:
        reply = worker.ask("generate", prompts=self.prompts, tokens=self.tokens, **more)
        return self.counted / float(reply[self.clock])


DECODE = Work(random_prompts(1, 16), 129, 128, "decode_seconds")
PREFILL = Work(random_prompts(1, 512), 1, 512)
LONG = Work(random_prompts(1, 4096), 33, 4096)
SESSIONS = Work(random_prompts(16, 16), 48, 16 * 48)
PREFIX_TOKENS = 500
PREFIX = Work(random_prompts(8, 12, PREFIX_TOKENS), 32, 8 * 32)


@dataclass(frozen=True)
class Heat:
    model: str
    precision: str
    threads: int
    our_bytes: int
    peer_bytes: int
    results: dict[str, Result]

    def ratio(self, peer: str = "peer") -> float:
        return self.results["parley"].rate / self.results[peer].rate

    def row(self) -> Row:
        return {
            "Model": self.model,
            "Bits": BITS[self.precision],
            "Threads": str(self.threads),
            "Parley": str(self.results["parley"]),
            "llama.cpp": str(self.results["peer"]),
            "Its best setting": self.results["peer"].setting,
            "Times as fast": f"{self.ratio():.2f}",
        }


def _heats(
    setup: Setup,
    work: Work,
    precisions: Sequence[str],
    settings: dict[str, dict[str, int]],
    shared_by_hand: int = 0,
) -> Iterator[Heat]:
    peers = {"peer": 0} | ({"by hand": shared_by_hand} if shared_by_hand else {})
    for precision in precisions:
        contenders = {engine: list(settings) for engine in peers}
        for threads in sorted(setup.threads, reverse=True):
            with setup.parley(precision, threads) as ours, setup.peer(precision, threads) as peer:
                our_bytes, peer_bytes = (w.ask("load")["weight_bytes"] for w in (ours, peer))
                engines = {"parley": {"": partial(work.rate, ours)}}
                for engine, shared in peers.items():
                    engines[engine] = {
                        name: partial(work.rate, peer, setting=settings[name], shared=shared)
                        for name in contenders[engine]
                    }
                results = race(engines, setup.repeats)
            if len(work.prompts) > 1:  # Too slow to try the losers again with fewer threads.
                contenders = {engine: [results[engine].setting] for engine in peers}
            yield Heat(setup.model.name, precision, threads, our_bytes, peer_bytes, results)


def _heats_of_models(
    setup: Setup, work: Work, settings: dict[str, dict[str, int]]
) -> Iterator[tuple[Setup, Heat]]:
    for own in setup.for_each_model():
        yield from ((own, heat) for heat in _heats(own, work, list(BITS), settings))


def _findings(title: str, text: str, rows: list[Row], heats: Sequence[Heat]) -> Findings:
    return Findings(title, [text, table(rows)], {"heats": [asdict(heat) for heat in heats]})


def decode(setup: Setup) -> Findings:
    heats, rows = [], []
    for _, heat in _heats_of_models(setup, DECODE, _ATTENTION):
        limit = setup.limits(heat.threads, heat.our_bytes)["bytes_per_second"]
        share = heat.results["parley"].rate * heat.our_bytes / limit
        heats.append(heat)
        rows.append(
            heat.row()
            | {
                "Our and its MB": f"{heat.our_bytes / 1e6:.0f}, {heat.peer_bytes / 1e6:.0f}",
                "Bandwidth limit, GB/s": f"{limit / 1e9:.1f}",
                "Parley's share": f"{share:.0%}",
                "85%, or 75% at 4 bits": verdict(share >= DECODE_SHARES[heat.precision]),
            }
        )
    text = f"Tokens a second of one session, over {DECODE.counted} steps."
    return _findings("Decode", text, rows, heats)


def _layer_weights(setup: Setup) -> int:
    config = json.loads((setup.model / "config.json").read_text())
    width, heads = config["hidden_size"], config["num_attention_heads"]
    head_size = config.get("head_dim") or width // heads
    attention = 2 * head_size * (heads + config.get("num_key_value_heads", heads))
    return int(config["num_hidden_layers"] * width * (attention + 3 * config["intermediate_size"]))


def prefill(setup: Setup) -> Findings:
    heats, rows = [], []
    for own, heat in _heats_of_models(setup, PREFILL, _with_attention(_SLICES)):
        limits = setup.limits(heat.threads, 1 << 20)
        limit = limits["operations_per_second"]
        share = 2 * _layer_weights(own) * heat.results["parley"].rate / limit
        heats.append(heat)
        rows.append(
            heat.row()
            | {
                f"{limits['instructions']} limit, GOP/s": f"{limit / 1e9:.0f}",
                "Parley's share": f"{share:.0%}",
                "2.3×": verdict(heat.ratio() >= 2.3),
            }
        )
    text = f"Prompt tokens a second, for {PREFILL.counted} tokens up to the first of the answer."
    return _findings("Prefill", text, rows, heats)


def _long_heats(setup: Setup) -> list[Heat]:
    """Prefill and decode are timed in the same runs, and each has its own best setting."""
    decodes: dict[str, list[float]] = defaultdict(list)

    def run(name: str, worker: Worker, **more: object) -> float:
        reply = worker.ask("generate", prompts=LONG.prompts, tokens=LONG.tokens, **more)
        decodes[name].append((LONG.tokens - 1) / reply["decode_seconds"])
        return LONG.counted / float(reply["seconds"] - reply["decode_seconds"])

    threads = max(setup.threads)
    with setup.parley("int8", threads) as ours, setup.peer("int8", threads) as peer:
        sizes = [worker.ask("load")["weight_bytes"] for worker in (ours, peer)]
        theirs = {name: partial(run, name, peer, setting=s) for name, s in _ATTENTION.items()}
        prefills = race({"parley": {"": partial(run, "", ours)}, "peer": theirs}, setup.repeats)
    best = max((Result(name, decodes[name]) for name in theirs), key=lambda result: result.rate)
    both = (prefills, {"parley": Result("", decodes[""]), "peer": best})
    return [Heat(setup.model.name, "int8", threads, sizes[0], sizes[1], each) for each in both]


def long_prompt(setup: Setup) -> Findings:
    heats = [heat for own in setup.for_each_model() for heat in _long_heats(own)]
    rows = [
        {"Work": work} | heat.row() | {"Target": f"{target}×: {verdict(heat.ratio() >= target)}"}
        for heat, (work, target) in zip(heats, cycle([("Prefill", 2.5), ("Decode", 1.5)]))
    ]
    text = f"Tokens a second, for a prompt of {LONG.counted} and the {LONG.tokens - 1} steps after."
    return _findings("A long prompt", text, rows, heats)


def sessions(setup: Setup) -> Findings:
    heats = list(_heats(setup, SESSIONS, ["int8"], _with_attention(_LAYOUTS)))
    rows = [heat.row() | {"1.5×": verdict(heat.ratio() >= 1.5)} for heat in heats]
    text = (
        f"Answer tokens a second, prefill included. Each prompt has {len(SESSIONS.prompts[0])} "
        f"tokens and each answer {SESSIONS.tokens}."
    )
    return _findings(f"{len(SESSIONS.prompts)} unrelated sessions", text, rows, heats)


def prefix(setup: Setup) -> Findings:
    heats = list(_heats(setup, PREFIX, ["int8"], _with_attention(_LAYOUTS), PREFIX_TOKENS))
    rows = [
        heat.row()
        | {
            "4×": verdict(heat.ratio() >= 4),
            "llama.cpp, shared by hand": str(heat.results["by hand"]),
            "Times as fast as that": f"{heat.ratio('by hand'):.2f}",
        }
        for heat in heats
    ]
    text = (
        f"Answer tokens a second, prefill included. Each chat adds "
        f"{len(PREFIX.prompts[0]) - PREFIX_TOKENS} tokens to the {PREFIX_TOKENS} shared ones, and "
        f"gets {PREFIX.tokens}."
    )
    return _findings(f"{len(PREFIX.prompts)} chats with a cold, shared prefix", text, rows, heats)


def load(setup: Setup) -> Findings:
    def seconds(worker: Worker) -> float:
        with worker:
            return float(worker.ask("load")["seconds"])

    threads, rows, figures = max(setup.threads), [], {}
    for precision, bits in BITS.items():
        ours = partial(setup.parley, precision, threads, cache="first-load")
        first = seconds(ours())
        runs = [
            (seconds(ours()), seconds(setup.peer(precision, threads))) for _ in range(setup.repeats)
        ]
        again, peer = map(median, zip(*runs, strict=True))
        figures[precision] = {"first": first, "again": again, "peer": peer}
        rows.append(
            {
                "Bits": bits,
                "Threads": str(threads),
                "Parley, quantizing": f"{first:.2f}",
                "Parley, from its cache": f"{again:.2f}",
                "llama.cpp, converted beforehand": f"{peer:.2f}",
            }
        )
    text = "Seconds to load the model and compute one token."
    return Findings("Loading", [text, table(rows)], figures)
