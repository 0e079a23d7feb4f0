"""Embeds texts with onnxruntime and tokenizers, in the way of sentence-transformers.

Its arguments are the model's folder and the number of threads. Each line of input is a JSON object
with lists of texts and a batch size. Each line of output has the wall time, CPU time and vectors.
"""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer


class Encoder:
    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def embed(self, texts: Sequence[str], batch: int) -> NDArray[np.float32]:
        """Sorts the texts by length, so that the batches need little padding."""
        rows = [each.ids for each in self._tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(row) for row in rows])
        pooled = [
            self._pool([rows[i] for i in order[at : at + batch]])
            for at in range(0, len(rows), batch)
        ]
        vectors = np.concatenate(pooled)[np.argsort(order)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)

    def _pool(self, rows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        ids, mask, types = np.zeros((3, len(rows), len(rows[-1])), np.int64)
        for i, row in enumerate(rows):
            ids[i, : len(row)], mask[i, : len(row)] = row, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        states = self._session.run(["last_hidden_state"], inputs)[0]
        return np.asarray((mask[:, None].astype(np.float32) @ states)[:, 0])


def main() -> None:
    encoder = Encoder(Path(sys.argv[1]), int(sys.argv[2]))
    print(f"onnxruntime {onnxruntime.__version__}", flush=True)
    for line in sys.stdin:
        asked = json.loads(line)
        began, cpu = time.perf_counter(), time.process_time()
        vectors = [encoder.embed(texts, asked["batch"]) for texts in asked["requests"]]
        times = [time.perf_counter() - began, time.process_time() - cpu]
        print(json.dumps([*times, np.concatenate(vectors).tolist()]), flush=True)


if __name__ == "__main__":
    main()
