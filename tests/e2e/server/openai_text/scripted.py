"""A model that reasons: a Llama with empty layers, whose next token depends only on the last."""

import itertools
import json
import struct

import numpy as np

from tests.e2e.server.openai_text.chatting import TINY

SCRIPT = ["<|go|>", "<think>", "Let me", " see.", "</think>", "\n\n", "Yes", "<|end|>"]

TURNS = """{% for message in messages %}{{ message.role }}:
{%- if message.reasoning_content %}({{ message.reasoning_content }}){% endif %}
{{- message.content }}<|end|>{% endfor %}"""
# As Qwen3's and SmolLM3's, and as DeepSeek-R1's.
SWITCHES = TURNS + (
    "{{ reasoning_effort }}<|go|>{{ '<think></think>\\n\\n' if enable_thinking is false }}"
)
OPENS = TURNS + "<|go|><think>"


def write_safetensors(path, tensors):
    header, start = {}, 0
    for name, values in tensors.items():
        end = start + 4 * values.size
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [start, end]}
        start = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(values.astype("<f4").tobytes() for values in tensors.values())
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_scripted(folder, template, special=(), script=SCRIPT, **settings):
    """The tokens are bytes and the words of the script. `settings` go into tokenizer.json."""
    tokenizer = json.loads((TINY / "tiny-audio/tokenizer.json").read_text()) | settings
    end = tokenizer["added_tokens"][0]
    vocabulary = tokenizer["model"]["vocab"]
    ids = {word: len(vocabulary) + i for i, word in enumerate(script[:-1])} | {script[-1]: 0}
    tokenizer["added_tokens"] = [
        end | {"id": token, "content": word, "special": word[1] == "|" or word in special}
        for word, token in ids.items()
    ]
    size, width = max(ids.values()) + 1, 32
    # Each word has a dimension, and all other tokens share the first.
    embeddings, head = np.zeros((size, width)), np.zeros((size, width))
    embeddings[: len(vocabulary), 0] = 1
    head[[0, vocabulary["}"], vocabulary['"']]] = [[3], [2], [1]]
    for place, (word, following) in enumerate(itertools.pairwise(script), 1):
        embeddings[ids[word], place] = 1
        head[ids[following], place] = 8
    layer = {f"self_attn.{name}_proj": np.zeros((width, width)) for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": np.zeros((width, width)) for name in ("gate", "up", "down")}
    layer |= {f"{name}_layernorm": np.ones(width) for name in ("input", "post_attention")}
    tensors = {f"model.layers.0.{name}": values for name, values in layer.items()}
    tensors |= {"model.embed_tokens": embeddings, "model.norm": np.ones(width), "lm_head": head}
    config = {
        "model_type": "llama",
        "vocab_size": size,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "eos_token_id": 0,
    }
    write_safetensors(folder / "model.safetensors", {f"{k}.weight": v for k, v in tensors.items()})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(template)
    return folder
