"""Writes tests/conformer/references: tiny seeded checkpoints, and what `transformers` computes.

No test runs this. In an environment of its own, from the project's root:

    pip install --requirement tests/llm/requirements-references.txt
    python -m tests.conformer.make_references tiny
    python -m tests.conformer.make_references real
"""

import collections
import json
import sys
from pathlib import Path

import safetensors.torch
import soundfile
import tokenizers
import torch
import transformers

REFERENCES = Path(__file__).parent / "references"
STRIDE = 37  # Only each value at a multiple of this is kept of a large result.
LETTERS = "abcdefgh"
TOKENS = ["<unk>", "▁", ".", "<de-DE>", *LETTERS, *("▁" + c for c in LETTERS), "<blank>"]
BLANK = len(TOKENS) - 1
LOOKAHEADS = [13, 6, 1, 0]
PROMPTS = {"en-US": 0, "en": 0, "en-GB": 1, "enGB": 1, "de-DE": 2, "auto": 3}

ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "subsampling_conv_channels": 5,
    "num_mel_bins": 24,
}
PLAIN = {"attention_bias": False, "convolution_bias": False, "scale_input": False}
HEAD = {"decoder_hidden_size": 12, "blank_token_id": BLANK, "pad_token_id": 0}
# Each has its class, its config, and its encoder's.
MODELS = {
    "tdt": ("ParakeetForTDT", HEAD, PLAIN),
    "rnnt": ("ParakeetForRNNT", HEAD | {"max_symbols_per_step": 2}, {"subsampling_factor": 4}),
    "ctc": ("ParakeetForCTC", {"pad_token_id": BLANK}, {"conv_kernel_size": 5}),
    "nemotron": ("NemotronAsrStreamingForRNNT", HEAD | {"max_symbols_per_step": 3}, {}),
    "multilingual": (
        "Nemotron3_5AsrForRNNT",
        HEAD
        | {"max_symbols_per_step": 3, "num_prompts": 4, "default_prompt_id": 3}
        | {"prompt_intermediate_size": 24},
        PLAIN | {"sliding_window": 34},  # not a whole number of chunks
    ),
}


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    dtype = torch.float32 if path.suffix == ".f32" else torch.int32
    torch.as_tensor(values).to(dtype).contiguous().numpy().tofile(path)


def hear(extractor):
    """The extractor's results for the sample, and the features that are not padding."""
    samples, rate = soundfile.read("examples/sample.flac", dtype="float32")
    inputs = extractor(samples, sampling_rate=rate, return_tensors="pt", return_attention_mask=True)
    return inputs, inputs.input_features[:, : inputs.attention_mask.sum()]


def emissions(model, max_new_tokens=2000, **inputs):
    """The greedy tokens, each with its frame."""
    if isinstance(model, transformers.ParakeetForCTC):
        ids = model.generate(**inputs)[0].tolist()
        return [(id, at) for at, id in enumerate(ids) if id != BLANK and ids[at - 1 : at] != [id]]
    blank = model.config.blank_token_id
    output = model.generate(**inputs, decoder_start_token_id=blank, max_new_tokens=max_new_tokens)
    frames = output.durations[0].cumsum(0) - output.durations[0]
    pairs = zip(output.sequences[0].tolist(), frames.tolist(), strict=True)
    return [(id, at) for id, at in pairs if id != blank]


def encode(model, inputs):
    output = model.encoder(**inputs)
    return output.last_hidden_state[0, : output.attention_mask.sum()]


def chunks(features, lookahead):
    size = 8 * (lookahead + 1)
    for end in range(size - 7, features.shape[1] + 1, size):
        yield features[:, max(end - size, 0) : end]


def encode_in_chunks(model, features, lookahead):
    rows, caches = [], {}
    for chunk in chunks(features, lookahead):
        output = model.encoder(chunk, use_cache=True, num_lookahead_tokens=lookahead, **caches)
        caches = {"cache": output.cache, "padding_cache": output.padding_cache}
        rows.append(output.last_hidden_state[0])
    return torch.cat(rows)


def standardize(layer, run, size):
    """Shifts and scales a layer, so that its outputs vary with the audio and not much else."""
    seen = []
    with layer.register_forward_hook(lambda _layer, _inputs, output: seen.append(output[0])):
        run()
    rows = seen[0].T if seen[0].shape[-1] != len(layer.bias) else seen[0]
    scale = size / rows.std(0)
    layer.weight.mul_(scale.view(-1, *[1] * (layer.weight.dim() - 1)))
    layer.bias.sub_(rows.mean(0)).mul_(scale)


def shares_frames(tokens):
    return 1 < max(collections.Counter(at for _, at in tokens).values()) < 10


def seed_weights(model, inputs):
    weights = {k: v for k, v in model.state_dict().items() if v.is_floating_point()}
    for name, tensor in weights.items():
        if name.endswith("running_var") or (tensor.dim() == 1 and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(0, 0.3 if tensor.dim() == 1 else 1.3 * tensor[0].numel() ** -0.5)
    if hasattr(model, "prompt_projector"):  # or the prompt would drown the audio
        model.prompt_projector.linear_1.weight[:, ENCODER["hidden_size"] :] *= 0.15
    standardize(model.encoder.subsampling.linear, lambda: model.encoder(**inputs), 1)
    if is_ctc := hasattr(model, "ctc_head"):
        standardize(model.ctc_head, lambda: model(**inputs), 2)
    else:
        standardize(model.encoder_projector, lambda: model.get_audio_features(**inputs), 2)
        model.joint.head.weight.sub_(model.joint.head.weight.mean(1, keepdim=True))
        model.decoder.decoder_projector.weight.mul_(2)
    bias = (model.ctc_head if is_ctc else model.joint.head).bias
    if isinstance(model, transformers.ParakeetForTDT):
        # `generate` has no limit on the tokens of one frame, and must not take a duration for one.
        model.joint.head.weight[len(TOKENS)] *= 0.5
        bias[len(TOKENS)] -= 0.5
        model.generation_config.suppress_tokens = list(range(len(TOKENS), len(bias)))
    frames = len(encode(model, inputs))
    bias[BLANK] += 1
    while len(tokens := emissions(model, **inputs, max_new_tokens=2 * frames)) > 0.7 * frames:
        bias[BLANK] += 0.5
    # The tokens must vary, and some frame of a transducer must give several.
    ids = {id for id, _ in tokens}
    lacks_tag = hasattr(model, "prompt_projector") and TOKENS.index("<de-DE>") not in ids
    if len(tokens) < 30 or len(ids) < 10 or lacks_tag or not (is_ctc or shares_frames(tokens)):
        return seed_weights(model, inputs)
    for tensor in weights.values():
        tensor.copy_(tensor.half())
    return {name: tensor.half() for name, tensor in weights.items()}


def save_tokenizer(folder):
    merges = [("▁", letter) for letter in LETTERS]
    ids = {token: id for id, token in enumerate(TOKENS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges, unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<blank>"])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def save_tokens(path, tokens):
    print(path, len(tokens), "".join(TOKENS[id] for id, _ in tokens))
    assert len(tokens) >= 15 and len(dict(tokens)) >= 7, "too few tokens; try another seed"
    save(path, tokens)


def write_tiny(name):
    class_name, head, encoder = MODELS[name]
    kind = getattr(transformers, class_name)
    config = kind.config_class(vocab_size=len(TOKENS), encoder_config=ENCODER | encoder, **head)
    streams = class_name.startswith("Nemotron")
    family = "NemotronAsrStreaming" if streams else "Parakeet"
    extractor = getattr(transformers, family + "FeatureExtractor")(ENCODER["num_mel_bins"])
    inputs, features = hear(extractor)
    model = kind(config).eval()
    torch.manual_seed(list(MODELS).index(name))
    folder = REFERENCES / name
    config.save_pretrained(folder)
    safetensors.torch.save_file(seed_weights(model, inputs), folder / "model.safetensors")
    save_tokenizer(folder)
    processor = {"feature_extractor": extractor.to_dict()}
    if name == "multilingual":
        processor["prompt_dictionary"] = PROMPTS
    (folder / "processor_config.json").write_text(json.dumps(processor, indent=2) + "\n")
    save(folder / "features.f32", features.flatten()[::STRIDE])
    if not streams:
        save(folder / "encoded.f32", encode(model, inputs))
        save_tokens(folder / "tokens.i32", emissions(model, **inputs))
        return
    for lookahead in LOOKAHEADS:
        rows = encode_in_chunks(model, features, lookahead)
        assert len(rows) > config.encoder_config.sliding_window
        save(folder / f"encoded_{lookahead}.f32", rows)
        # The multilingual model gets each of its prompts once.
        prompt = {"prompt_ids": torch.tensor([LOOKAHEADS.index(lookahead)])}
        tokens = emissions(
            model,
            input_features=chunks(features, lookahead),
            num_lookahead_tokens=lookahead,
            **(prompt if name == "multilingual" else {}),
        )
        save_tokens(folder / f"tokens_{lookahead}.i32", tokens)


def write_real(source="nvidia/parakeet-tdt-0.6b-v3"):
    model = transformers.ParakeetForTDT.from_pretrained(source, dtype=torch.float32).eval()
    inputs, features = hear(transformers.AutoProcessor.from_pretrained(source).feature_extractor)
    save(REFERENCES / "real/features.f32", features.flatten()[::STRIDE])
    save(REFERENCES / "real/encoded.f32", encode(model, inputs).flatten()[::STRIDE])
    save(REFERENCES / "real/tokens.i32", emissions(model, **inputs))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    if "tiny" in sys.argv:
        for tiny in MODELS:
            write_tiny(tiny)
    if "real" in sys.argv:
        write_real()
