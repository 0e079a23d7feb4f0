"""The tiny checkpoints that make_references.py builds, as plain settings."""

from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]

VOCABULARY = 37
TOKENS = 40


@dataclass(frozen=True)
class TinyModel:
    name: str
    architecture: str
    model_type: str
    dtype: str
    settings: Config  # In the older style; transformers writes the newer one.
    # Changes of the settings that must each move the logits, or the reference would not test them.
    mistakes: list[Config]
    shard_size: str = "1GB"
    # With LongRoPE, a sequence of at most this many tokens has other logits, which are stored too.
    short_tokens: int = 0

    def config(self, changes: Config | None = None) -> Config:
        head = {
            "architectures": [self.architecture],
            "model_type": self.model_type,
            "torch_dtype": self.dtype,
        }
        text = _COMMON | self.settings | (changes or {})
        if self.model_type != "gemma3":
            return head | text
        return head | _VISION | {"text_config": {"model_type": "gemma3_text"} | text}


_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "bos_token_id": 1,
    "eos_token_id": 2,
}

_VISION = {
    "mm_tokens_per_image": 1,
    "vision_config": {
        "model_type": "siglip_vision_model",
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 2,
        "patch_size": 2,
        "vision_use_head": False,
    },
}

_LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.3, 1.6, 2.0, 2.5, 3.0],
    "long_factor": [1.2, 2.0, 4.0, 8.0, 12.0, 16.0],
}

MODELS = [
    TinyModel(
        "llama-scaled",
        "LlamaForCausalLM",
        "llama",
        "bfloat16",
        {
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "rope_theta": 500.0,
            "rope_scaling": _LLAMA3,
            "rms_norm_eps": 0.05,
            "tie_word_embeddings": True,
        },
        [
            {"rope_scaling": None},
            {"rope_scaling": _LLAMA3 | {"high_freq_factor": 2.0}},
            {"rope_theta": 10000.0},
            {"rms_norm_eps": 1e-6},
        ],
    ),
    TinyModel(
        "llama-biased",
        "LlamaForCausalLM",
        "llama",
        "float32",
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False},
        [{"attention_bias": False}, {"mlp_bias": False}, {"rope_theta": 100000.0}],
        shard_size="35KB",
    ),
    TinyModel(
        "qwen2-window",
        "Qwen2ForCausalLM",
        "qwen2",
        "float16",
        {
            "intermediate_size": 64,
            "use_sliding_window": True,
            "sliding_window": 11,
            "max_window_layers": 1,
            "rope_theta": 1000.0,
            "tie_word_embeddings": True,
        },
        [{"use_sliding_window": False}, {"sliding_window": 12}, {"max_window_layers": 0}],
    ),
    TinyModel(
        "qwen2-yarn",
        "Qwen2ForCausalLM",
        "qwen2",
        "bfloat16",
        {
            "num_hidden_layers": 1,
            # As in the published checkpoints: a window that is named but switched off.
            "use_sliding_window": False,
            "sliding_window": 8,
            "max_window_layers": 0,
            "rope_theta": 200.0,
            "rope_scaling": _YARN,
            "tie_word_embeddings": False,
        },
        [
            {"use_sliding_window": True},
            {"rope_scaling": _YARN | {"attention_factor": 1.0}},
            {"rope_scaling": _YARN | {"beta_slow": 4}},
            {"rope_scaling": None},
        ],
    ),
    TinyModel(
        "qwen3",
        "Qwen3ForCausalLM",
        "qwen3",
        "bfloat16",
        {"head_dim": 32, "rope_theta": 1e6, "rope_scaling": None, "tie_word_embeddings": True},
        [{"rope_theta": 10000.0}],
    ),
    TinyModel(
        "gemma3-text",
        "Gemma3ForCausalLM",
        "gemma3_text",
        "bfloat16",
        {
            "head_dim": 16,
            "hidden_activation": "gelu_pytorch_tanh",
            "query_pre_attn_scalar": 24,
            "sliding_window": 7,
            "sliding_window_pattern": 2,
            "rope_theta": 5000.0,
            "rope_local_base_freq": 100.0,
            "rope_scaling": {"rope_type": "linear", "factor": 4.0},
        },
        [
            {"hidden_activation": "silu"},
            {"query_pre_attn_scalar": 16},
            {"sliding_window": 8},
            {"sliding_window_pattern": 3},
            {"rope_local_base_freq": 5000.0},
            {"rope_scaling": None},
        ],
    ),
    # As in the published checkpoints, the rope bases and the pattern of layers are left to their
    # defaults, so the sixth layer is the only global one.
    TinyModel(
        "gemma3-multimodal",
        "Gemma3ForConditionalGeneration",
        "gemma3",
        "bfloat16",
        {
            "num_hidden_layers": 6,
            "head_dim": 16,
            "query_pre_attn_scalar": 32,
            "sliding_window": 18,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
        [{"sliding_window_pattern": 7}, {"rope_theta": 10000.0}, {"rope_scaling": None}],
    ),
    TinyModel(
        "mistral",
        "MistralForCausalLM",
        "mistral",
        "bfloat16",
        {"head_dim": 24, "sliding_window": 9, "rope_theta": 1e6, "rms_norm_eps": 1e-5},
        [{"sliding_window": None}, {"sliding_window": 10}, {"rope_theta": 10000.0}],
    ),
    TinyModel(
        "ministral",
        "MinistralForCausalLM",
        "ministral",
        "bfloat16",
        {
            "head_dim": 16,
            "sliding_window": 6,
            "layer_types": ["full_attention", "sliding_attention"],
        },
        [{"layer_types": ["sliding_attention"] * 2}, {"layer_types": ["full_attention"] * 2}],
    ),
    # As Phi-3-mini-4k.
    TinyModel(
        "phi3-window",
        "Phi3ForCausalLM",
        "phi3",
        "bfloat16",
        {"intermediate_size": 40, "sliding_window": 13, "pad_token_id": 0},
        [{"sliding_window": None}, {"sliding_window": 14}, {"partial_rotary_factor": 0.5}],
    ),
    # As Phi-4-mini.
    TinyModel(
        "phi3-long",
        "Phi3ForCausalLM",
        "phi3",
        "bfloat16",
        {
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "hidden_size": 64,
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": 21,
            "rope_theta": 300.0,
            "rope_scaling": _LONG_ROPE,
            "tie_word_embeddings": True,
            "pad_token_id": 0,
        },
        [
            {"rope_scaling": None},
            {"rope_scaling": _LONG_ROPE | {"attention_factor": 1.0}},
            {"rope_scaling": _LONG_ROPE | {"long_factor": _LONG_ROPE["short_factor"]}},
        ],
        short_tokens=21,
    ),
    TinyModel(
        "smollm3",
        "SmolLM3ForCausalLM",
        "smollm3",
        "bfloat16",
        {
            "num_hidden_layers": 3,
            "no_rope_layer_interval": 2,
            "use_sliding_window": True,
            "sliding_window": 12,
            "pad_token_id": 0,
        },
        [{"no_rope_layer_interval": 3}, {"use_sliding_window": False}, {"rope_theta": 10000.0}],
    ),
]
