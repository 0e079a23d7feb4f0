"""Writes tests/llm/references/media: what `transformers` makes of images and clips.

No test runs this. See make_references.py for its environment; then:

    python -m tests.llm.make_media_references
"""

import argparse
import json
import random
import shutil
import zlib
from pathlib import Path
from typing import Any

import soundfile
import tokenizers
import torch
import transformers
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from tests.llm.make_references import REFERENCES, randomize, write_json

Case = dict[str, Any]

FOLDER = REFERENCES / "media"
IMAGES = Path("tests/media/images")
SAMPLE = Path("examples/sample.flac")
RATE = 16000
WINDOW_SECONDS = 3  # Of the tiny audio model, so that the sample recording fills several.
PADDING_KEPT = 4  # Frames of the stored features.

DECODER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
    "bos_token_id": None,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
VISION_TOKENS = ["<fake_token_around_image>", "<image>", "<global-img>", "<end_of_utterance>"] + [
    f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)
]
AUDIO_TOKENS = ["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"]


def chat_template(medium: str) -> str:
    """It takes only lists of parts, and leaves out the media of answers."""
    return (
        "{% for message in messages %}{{ message.role }}:{% for part in message.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% elif message.role != 'assistant' %}"
        + medium
        + "{% endif %}{% endfor %}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )


def byte_tokenizer(folder: Path, specials: list[str], template: str) -> Any:
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate(["<|end|>", *letters])}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_special_tokens(["<|end|>", *specials])
    folder.mkdir()
    inner.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "chat_template.jinja").write_text(template)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<|end|>")


def save_random(model: Any, folder: Path) -> Any:
    """Returns the model with the weights as they are stored."""
    randomize(model.float(), zlib.crc32(folder.name.encode()))
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    return type(model).from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def store(name: str, values: Any) -> str:
    (FOLDER / f"{name}.f32").write_bytes(values.numpy().astype("<f4").tobytes())
    return f"{name}.f32"


def open_image(path: str) -> Any:
    return ImageOps.exif_transpose(Image.open(path))


def read_clip(first: int, count: int) -> Any:
    samples = soundfile.read(SAMPLE, start=first, frames=count, dtype="float32")[0]
    assert len(samples) == count
    return samples


def prepare(processor: Any, messages: list[Case]) -> Any:
    """A part of a message is a text, {"image": path} or {"audio": [first sample, count]}."""
    parts = [part for message in messages for part in message["parts"] if isinstance(part, dict)]
    chat = [
        {
            "role": message["role"],
            "content": [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": min(part)}
                for part in message["parts"]
            ],
        }
        for message in messages
    ]
    text = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    if "image" in parts[0]:
        images = [open_image(part["image"]) for part in parts]
        return processor(text=[text], images=[images], return_tensors="pt")
    clips = [read_clip(*part["audio"]) for part in parts]
    return processor(text=[text], audio=clips, sampling_rate=RATE, return_tensors="pt")


def run_chat(name: str, model: Any, processor: Any, messages: list[Case], most: int) -> Case:
    """Keeps the first `most` embeddings that the decoder gets for media, and the last logits."""
    inputs = prepare(processor, messages)
    output = model(**inputs, output_hidden_states=True)
    tokens = inputs["input_ids"][0]
    placeholder = getattr(processor, "image_token_id", None) or processor.audio_token_id
    embeddings = output.hidden_states[0][0, tokens == placeholder][:most]
    log_probabilities = output.logits[0, -1].log_softmax(-1)
    likeliest = log_probabilities.topk(min(len(log_probabilities), 320))
    return {
        "messages": messages,
        "tokens": tokens.tolist(),
        "embeddings": store(f"{name}-embeddings", embeddings),
        "next_tokens": likeliest.indices.tolist(),
        "log_probabilities": store(f"{name}-next", likeliest.values),
    }


def tiles_of(processor: Any, image: Any) -> Case:
    made = processor([[image]], return_row_col_info=True, do_rescale=False, do_normalize=False)
    tiles = torch.as_tensor(made["pixel_values"][0]).to(torch.uint8)
    grid = {"rows": int(made["rows"][0][0]), "columns": int(made["cols"][0][0])}
    return grid | {"crc32": zlib.crc32(tiles.numpy().tobytes())}


def tilings(processor: Any, names: list[str]) -> list[Case]:
    files = [str(IMAGES / name) for name in names]
    return [{"image": file} | tiles_of(processor, open_image(file)) for file in files]


def grids(processor: Any) -> list[list[int]]:
    """The rows and columns of tiles for many sizes, among them extreme ones."""
    seeded = random.Random(1)
    sizes = [(1, 1), (1, 900), (900, 1), (300, 100), (300, 101), (99, 300), (200, 300)]
    sizes += [(seeded.randint(1, 400), seeded.randint(1, 400)) for _ in range(100)]
    made = [tiles_of(processor, Image.new("RGB", size)) for size in sizes]
    return [[*size, each["rows"], each["columns"]] for size, each in zip(sizes, made, strict=True)]


def tiny_vision() -> Case:
    folder = FOLDER / "tiny-vision"
    template = chat_template("<image>")
    tokenizer = byte_tokenizer(folder, VISION_TOKENS, template)
    settings = {
        "size": {"longest_edge": 192},
        "max_image_size": {"longest_edge": 64},
        "image_mean": [0.4, 0.5, 0.6],
        "image_std": [0.3, 0.5, 0.7],
    }
    write_json(folder / "preprocessor_config.json", settings)
    pictures = Idefics3ImageProcessorPil(**settings)
    processor = transformers.Idefics3Processor(pictures, tokenizer, 16, template)
    vision = {
        "hidden_size": 24,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 64,
        "patch_size": 4,
    }
    config = transformers.Idefics3Config(
        vision_config=vision,
        text_config=DECODER | {"model_type": "llama", "vocab_size": len(tokenizer)},
        scale_factor=4,
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    model = save_random(transformers.Idefics3ForConditionalGeneration(config), folder)
    first, second, third = (
        {"image": str(IMAGES / name)} for name in ("large.jpg", "turned-6.jpg", "alpha.webp")
    )
    messages = [
        {"role": "user", "parts": [first, 'Is "this"\n', second, " like that?"]},
        {"role": "assistant", "parts": ["No."]},
        {"role": "user", "parts": ["And ", third, first]},
    ]
    names = ["large.png", "turned-5.jpg", "grey-alpha.png", "interlaced-thin.png"]
    return run_chat(folder.name, model, processor, messages, 128) | {
        "tilings": tilings(pictures, names),
        "grids": grids(pictures),
    }


def real_vision(name: str) -> Case:
    """With one tile, which keeps the test short."""
    pictures = Idefics3ImageProcessorPil.from_pretrained(name)
    own = tilings(pictures, ["large.png", "turned-6.jpg"])
    pictures.size = type(pictures.size)(longest_edge=512)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    processor = transformers.Idefics3Processor(pictures, tokenizer, 64, tokenizer.chat_template)
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    messages = [{"role": "user", "parts": [{"image": str(IMAGES / "large.jpg")}, "What is this?"]}]
    return run_chat("smolvlm", model, processor, messages, 8) | {"tilings": own}


def audio_model(name: str, encoder: Case, seconds: int) -> tuple[Any, Any]:
    folder = FOLDER / name
    template = chat_template("<|audio_bos|><|AUDIO|><|audio_eos|>")
    tokenizer = byte_tokenizer(folder, AUDIO_TOKENS, template)
    features = transformers.WhisperFeatureExtractor(encoder["num_mel_bins"], chunk_length=seconds)
    processor = transformers.Qwen2AudioProcessor(features, tokenizer, template)
    config = transformers.Qwen2AudioConfig(
        audio_config=encoder | {"max_source_positions": 50 * seconds},
        text_config=DECODER | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        audio_token_index=processor.audio_token_id,
    )
    return save_random(transformers.Qwen2AudioForConditionalGeneration(config), folder), processor


def tiny_audio() -> Case:
    encoder = {
        "num_mel_bins": 128,
        "d_model": 24,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 40,
    }
    model, processor = audio_model("tiny-audio", encoder, WINDOW_SECONDS)
    short = [4000, 3800]
    whole_window = {"audio": [0, WINDOW_SECONDS * RATE]}
    messages = [
        {"role": "user", "parts": [{"audio": short}, "or", {"audio": [8000, 2 * RATE]}]},
        {"role": "assistant", "parts": ["Yes."]},
        {"role": "user", "parts": ["And ", whole_window, {"audio": [9000, 5281]}]},
    ]

    def alone(first: int, count: int) -> Any:
        return prepare(processor, [{"role": "user", "parts": [{"audio": [first, count]}]}])

    counts = [321, 480, 481, 800, 960, 961, 16001, 2 * RATE, WINDOW_SECONDS * RATE - 1]
    tokens = [int((alone(0, n)["input_ids"] == processor.audio_token_id).sum()) for n in counts]
    inputs = alone(*short)
    frames = int(inputs["feature_attention_mask"].sum())
    features = inputs["input_features"][0, :, : frames + PADDING_KEPT]
    return run_chat("tiny-audio", model, processor, messages, 200) | {
        "token_counts": list(zip(counts, tokens, strict=True)),
        "features": store("tiny-audio-features", features),
        "valid_frames": frames,
    }


def whisper_audio(name: str) -> Case:
    """Stores only the random rest; the test adds Whisper's encoder to it."""
    whisper = transformers.WhisperModel.from_pretrained(name, dtype=torch.float32)
    keys = [
        "num_mel_bins",
        "d_model",
        "encoder_layers",
        "encoder_attention_heads",
        "encoder_ffn_dim",
    ]
    model, processor = audio_model(
        "whisper-audio", {k: getattr(whisper.config, k) for k in keys}, 30
    )
    model.model.audio_tower.load_state_dict(whisper.encoder.state_dict())
    stored = FOLDER / "whisper-audio/model.safetensors"
    rest = {key: values for key, values in load_file(stored).items() if "audio_tower" not in key}
    save_file(rest, stored.with_name("rest.safetensors"))
    stored.unlink()
    messages = [{"role": "user", "parts": [{"audio": [8000, 2 * RATE]}, "What is said?"]}]
    return run_chat("whisper-audio", model, processor, messages, 50)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the references from transformers.")
    parser.add_argument("--vision", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--whisper", default="openai/whisper-tiny")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    cases = {
        "tiny-vision": tiny_vision(),
        "tiny-audio": tiny_audio(),
        "whisper-audio": whisper_audio(arguments.whisper),
        "smolvlm": real_vision(arguments.vision),
    }
    for name, case in cases.items():
        (FOLDER / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    main()
