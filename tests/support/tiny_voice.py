"""A Piper voice in miniature. It reads letters, and its sound is a level that tells the speaker."""

import json

import numpy as np
import onnx
import onnx.parser

HOP = 4
FRAMES_PER_ID = 100
LEVELS = {"anna": 0.2, "ben": 0.4, "2": 0.6}  # with the gain of 2

_GRAPH = """
<ir_version: 8, opset_import: ["" : 15]>
voice (int64[1, N] input, int64[1] input_lengths, float[3] scales, int64[1] sid)
    => (float[1, 1, T] output)
<float[3] levels = {0.1, 0.2, 0.3}, int64[1] one = {1}, float[1] zero = {0}, float[1] each = {100},
 int64[2] front = {1, 1}, float[1, 1, 4] up = {1, 1, 1, 1}>
{
    ids = Cast <to = 1> (input)
    zeros = Mul(ids, zero)
    length = Gather(scales, one)
    usual = Add(zeros, each)
    scaled = Mul(usual, length)
    durations = Ceil(scaled)
    sum = ReduceSum <keepdims = 0> (durations, one)
    total = Cast <to = 7> (sum)
    ones = Div(input_lengths, input_lengths)
    steps = Mul(total, ones)
    shape = Concat <axis = 0> (front, steps)
    means = ConstantOfShape(shape)
    noise = RandomNormalLike(means)
    none = Mul(noise, zero)
    frames = Add(means, none)
    level = Gather(levels, sid)
    voiced = Add(frames, level)
    wide = ConvTranspose <kernel_shape = [4], strides = [4]> (voiced, up)
    output = LAST(wide)
}
"""


def tiny_voice(name, splits=True, **settings):
    """The two files by name. Unless it `splits`, the graph has an op that keeps it whole."""
    model = onnx.parser.parse_model(_GRAPH.replace("LAST", "Relu" if splits else "Abs"))
    config = {
        "audio": {"sample_rate": 16000},
        "language": {"code": "de_DE"},
        "phoneme_type": "text",
        "phoneme_id_map": {c: [i] for i, c in enumerate("_^$ abc")} | {"ab": [9]},
        "num_speakers": 3,
        "speaker_id_map": {"anna": 0, "ben": 1},
    }
    return {
        f"{name}.onnx": model.SerializeToString(),
        f"{name}.onnx.json": json.dumps(config | settings).encode(),
    }


def write_tiny_voice(folder, name="tiny", **options):
    folder.mkdir(parents=True, exist_ok=True)
    for file, data in tiny_voice(name, **options).items():
        (folder / file).write_bytes(data)
    return folder / f"{name}.onnx"


def speaker_of(samples):
    level = np.median(samples[samples != 0]) / 32768
    return min(LEVELS, key=lambda name: abs(LEVELS[name] - level))
