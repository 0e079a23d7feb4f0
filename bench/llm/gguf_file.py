"""Writes a Llama checkpoint as llama.cpp's F32 file. Runs in the peer's environment.

The file has no tokenizer, because the benchmark gives both engines token ids.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

_STORED = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def _tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    for path in sorted(folder.glob("*.safetensors")):
        data = np.memmap(path, np.uint8, "r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            begin, end = entry["data_offsets"]
            values = data[start + begin : start + end].view(_STORED[entry["dtype"]])
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, np.array(values, np.float32).reshape(entry["shape"])


def _interleave_halves(weight: Floats, head_size: int) -> Floats:
    """The hub rotates row i of a head with row i + head_size / 2; llama.cpp rotates neighbours."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return weight.reshape(-1, head_size, weight.shape[1])[:, order].reshape(weight.shape)


def write(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {"rope_type": "default"}
    biased = config.get("attention_bias") or config.get("mlp_bias")
    if config["model_type"] != "llama" or rope.get("rope_type") != "default" or biased:
        raise SystemExit(f"{folder}: name a Llama model that has no rope scaling and no biases")
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope.get("rope_theta", config.get("rope_theta", 10000)))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, values in _tensors(folder):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = _interleave_halves(values, head_size)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
