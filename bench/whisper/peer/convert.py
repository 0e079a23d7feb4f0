"""Writes a Whisper checkpoint in CTranslate2's format, in int8: convert.py CHECKPOINT FOLDER

CTranslate2's own converter fills the same specification, but needs PyTorch to read the file.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer


class Weights:
    def __init__(self, folder: Path) -> None:
        files = map(load_file, folder.glob("*.safetensors"))
        self._tensors = {name: tensor for file in files for name, tensor in file.items()}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._tensors[f"model.{name}"], np.float32)

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self[f"{name}.weight"], self[f"{name}.bias"]

    def product(self, spec: Any, *names: str) -> None:
        """Stacks the named layers. Keys have no bias."""
        weights = [self[f"{name}.weight"] for name in names]
        biases = [
            np.zeros(len(weight), np.float32) if name.endswith("k_proj") else self[f"{name}.bias"]
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def attention(self, spec: Any, name: str, groups: list[list[str]]) -> None:
        self.norm(spec.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(spec.linear, groups, strict=True):
            self.product(linear, *(f"{name}.{part}_proj" for part in group))

    def stack(self, spec: Any, side: str) -> None:
        spec.position_encodings.encodings = self[f"{side}.embed_positions.weight"]
        self.norm(spec.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(spec.layer):
            name = f"{side}.layers.{number}"
            self.attention(layer.self_attention, f"{name}.self_attn", [["q", "k", "v"], ["out"]])
            if side == "decoder":
                cross = [["q"], ["k", "v"], ["out"]]
                self.attention(layer.attention, f"{name}.encoder_attn", cross)
            self.norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            self.product(layer.ffn.linear_0, f"{name}.fc1")
            self.product(layer.ffn.linear_1, f"{name}.fc2")


def convert(checkpoint: Path, folder: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    generation = json.loads((checkpoint / "generation_config.json").read_bytes())
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    weights = Weights(checkpoint)
    weights.product(spec.encoder.conv1, "encoder.conv1")
    weights.product(spec.encoder.conv2, "encoder.conv2")
    weights.stack(spec.encoder, "encoder")
    weights.stack(spec.decoder, "decoder")
    embedding = weights["decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embedding

    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    first_time = tokenizer.token_to_id("<|notimestamps|>") + 1
    times = [f"<|{step * 0.02:.2f}|>" for step in range(len(embedding) - first_time)]
    spec.register_vocabulary([*map(tokenizer.id_to_token, range(first_time)), *times])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())

    spec.validate()
    spec.optimize(quantization="int8")
    folder.mkdir(parents=True)
    spec.save(str(folder))
    shutil.copyfile(checkpoint / "tokenizer.json", folder / "tokenizer.json")
    features = {"feature_size": config["num_mel_bins"]}
    (folder / "preprocessor_config.json").write_text(json.dumps(features))


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
