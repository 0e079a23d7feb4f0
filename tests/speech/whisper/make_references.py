"""Writes references/: what `transformers` computes with whisper-tiny, for the C++ tests.

No test runs this. In an environment of its own, from the project's root:

    pip install --requirement tests/llm/requirements-references.txt soundfile
    python tests/speech/whisper/make_references.py

german.flac is eSpeak NG's reading of "Guten Morgen. Ich habe heute keine Zeit, weil ich mit meiner
Mutter in die Stadt fahre." japanese.flac is Open JTalk's reading of a sentence about a walk in the
park, with the voice "Mei" (Nagoya Institute of Technology, CC BY 3.0).
"""

import sys
from pathlib import Path

import soundfile
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

HERE = Path(__file__).parent
REFERENCES = HERE / "references"
SAMPLE = Path("examples/sample.flac")
# Only every so many values are kept. It is prime, so all rows and columns take their turn.
STRIDE = 211
# The same as in reference_test.cc.
CASES = {
    "greedy": (SAMPLE, {}),
    "beam": (SAMPLE, {"num_beams": 4}),
    "prompt": (SAMPLE, {"prompt": "we write no capitals and no stops here"}),
    "german": (HERE / "german.flac", {}),
    "translate": (HERE / "german.flac", {"task": "translate"}),
}


def write(name, values):
    (REFERENCES / f"{name}.f32").write_bytes(values.flatten()[::STRIDE].numpy().tobytes())


def main(source="openai/whisper-tiny"):
    processor = WhisperProcessor.from_pretrained(source)
    model = WhisperForConditionalGeneration.from_pretrained(source, attn_implementation="eager")

    def hear(path):
        samples, rate = soundfile.read(path, dtype="float32")
        return processor(
            samples, sampling_rate=rate, return_tensors="pt", return_attention_mask=True
        )

    for name, (path, options) in CASES.items():
        if prompt := options.pop("prompt", None):
            options["prompt_ids"] = processor.get_prompt_ids(prompt, return_tensors="pt")
        (tokens,) = model.generate(**hear(path), return_timestamps=True, **options)
        text = processor.decode(tokens, skip_special_tokens=True).strip()
        (REFERENCES / f"{name}.txt").write_text(text)

    inputs = hear(SAMPLE)
    result = model.generate(**inputs, return_token_timestamps=True, return_dict_in_generate=True)
    tokens = result["sequences"]
    outputs = model(inputs.input_features, decoder_input_ids=tokens)
    write("features", inputs.input_features[0].T)
    write("embeddings", outputs.encoder_last_hidden_state)
    write("logits", outputs.logits)
    (REFERENCES / "tokens.i32").write_bytes(tokens.int().numpy().tobytes())
    (REFERENCES / "token_ends.f32").write_bytes(result["token_timestamps"].numpy().tobytes())


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
