"""llama.cpp's side of the benchmark, on its C interface. Runs in the peer's environment.

    python -m bench.llm.llama_worker THREADS MODEL.gguf

Answers each line of JSON on standard input with another. Only the time inside llama.cpp counts:
batches are filled off the clock, and nothing is sampled.
"""

import ctypes
import json
import re
import sqlite3  # noqa: F401 (llama_cpp needs it, and it needs a newer libstdc++ than the system's)
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np

from bench.llm import gguf_file

type Reply = dict[str, object]
type Row = tuple[int, int, int, bool]  # A token, its position, its sequence, and if it has logits.

BATCH = 2048  # llama-server's default.
CONTEXT_STEP = 256  # llama.cpp pads each sequence's cache to this.
ANSWER_TOKEN = 100  # The time of a step does not depend on its token.


class Context:
    def __init__(
        self, model: Any, threads: int, sequences: int, length: int, setting: dict[str, int]
    ) -> None:
        params = llama.llama_context_default_params()
        params.n_ctx = sequences * -(-length // CONTEXT_STEP) * CONTEXT_STEP
        params.n_seq_max = sequences
        params.n_batch = BATCH
        params.n_threads = params.n_threads_batch = threads
        params.no_perf = True
        for name, value in setting.items():
            getattr(params, name)  # ctypes would take a misspelt name in silence.
            setattr(params, name, value)
        self.handle = llama.llama_init_from_model(model, params)
        if not self.handle:
            raise SystemExit(f"llama.cpp cannot make a context with {setting}")
        self.memory = llama.llama_get_memory(self.handle)
        self.batch = llama.llama_batch_init(BATCH, 0, 1)

    def clear(self) -> None:
        llama.llama_memory_clear(self.memory, False)

    def decode(self, rows: Sequence[Row]) -> float:
        batch = self.batch
        batch.n_tokens = len(rows)
        for i, (token, position, sequence, wanted) in enumerate(rows):
            batch.token[i], batch.pos[i], batch.logits[i] = token, position, wanted
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
        start = time.perf_counter()
        status = llama.llama_decode(self.handle, batch)
        llama.llama_synchronize(self.handle)
        seconds = time.perf_counter() - start
        if status != 0:
            raise SystemExit(f"llama_decode returned {status}")
        return seconds

    def share(self, prefix: Sequence[int], sequences: int) -> float:
        seconds = self.decode([(token, at, 0, False) for at, token in enumerate(prefix)])
        start = time.perf_counter()
        for sequence in range(1, sequences):
            llama.llama_memory_seq_cp(self.memory, 0, sequence, -1, -1)
        return seconds + time.perf_counter() - start

    def serve(self, prompts: Sequence[Sequence[int]], tokens: int, shared: int) -> list[float]:
        """As llama-server: a batch has a token of each answer, then as much prompt as fits."""
        times: list[float] = []
        done = [shared] * len(prompts)
        while True:
            rows: list[Row] = []
            for slot, prompt in enumerate(prompts):
                if len(prompt) <= done[slot] < len(prompt) + tokens - 1:
                    rows.append((ANSWER_TOKEN, done[slot], slot, True))
                    done[slot] += 1
            for slot, prompt in enumerate(prompts):
                while done[slot] < len(prompt) and len(rows) < BATCH:
                    rows.append(
                        (prompt[done[slot]], done[slot], slot, done[slot] == len(prompt) - 1)
                    )
                    done[slot] += 1
            if not rows:
                return times
            times.append(self.decode(rows))


class Worker:
    def __init__(self, threads: int, path: str) -> None:
        self.threads, self.path = threads, path
        self.model: Any = None
        self.contexts: dict[str, Context] = {}

    def _context(self, sequences: int, length: int, setting: dict[str, int]) -> Context:
        if self.model is None:
            params = llama.llama_model_default_params()
            self.model = llama.llama_model_load_from_file(self.path.encode(), params)
            if not self.model:
                raise SystemExit(f"llama.cpp cannot load {self.path}; delete it")
        key = repr((sequences, length, setting))
        if key not in self.contexts:
            self.contexts[key] = Context(self.model, self.threads, sequences, length, setting)
            self.contexts[key].decode([(ANSWER_TOKEN, 0, 0, True)])  # A warm-up.
        self.contexts[key].clear()
        return self.contexts[key]

    def describe(self) -> Reply:
        library = next(Path(llama.__file__).parent.glob("lib/libggml-cpu.so*"))
        compiler = re.search(rb"(clang version|GCC:) [ -~]+", library.read_bytes())
        return {
            "version": llama.__version__,
            "compiler": compiler[0].decode() if compiler else "an unknown compiler",
            "system": llama.llama_print_system_info().decode(),
        }

    def convert(self, folder: str) -> Reply:
        gguf_file.write(Path(folder), Path(self.path))
        return {}

    def quantize(self, source: str, kind: str) -> Reply:
        params = llama.llama_model_quantize_default_params()
        params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama.llama_model_quantize(source.encode(), self.path.encode(), ctypes.byref(params)):
            raise SystemExit(f"llama.cpp cannot quantize {source}")
        return {}

    def load(self) -> Reply:
        start = time.perf_counter()
        self._context(1, 1, {})
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "weight_bytes": llama.llama_model_size(self.model)}

    def generate(
        self, prompts: list[list[int]], tokens: int, setting: dict[str, int], shared: int = 0
    ) -> Reply:
        context = self._context(len(prompts), max(map(len, prompts)) + tokens - 1, setting)
        sharing = context.share(prompts[0][:shared], len(prompts)) if shared else 0
        times = context.serve(prompts, tokens, shared)
        return {
            "seconds": sharing + sum(times),
            "decode_seconds": sum(times[len(times) - tokens + 1 :]),
        }

    def logits(self, tokens: list[int], file: str) -> Reply:
        context = self._context(1, len(tokens), {})
        context.decode([(token, at, 0, True) for at, token in enumerate(tokens)])
        width = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        rows = llama.llama_get_logits(context.handle)
        np.ctypeslib.as_array(rows, (len(tokens), width)).tofile(file)
        return {}


def main() -> None:
    llama.llama_backend_init()
    worker = Worker(int(sys.argv[1]), sys.argv[2])
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(getattr(worker, request.pop("op"))(**request)), flush=True)


if __name__ == "__main__":
    main()
