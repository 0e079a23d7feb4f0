"""Writes Parakeet's encoder for ONNX Runtime, with dynamic int8 products.

export.py CHECKPOINT WAV FOLDER

The folder gets a model for each weight format, and the recording's features and fp32 output.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoProcessor, ParakeetForTDT

FORMATS = {
    "QUInt8": {"weight_type": QuantType.QUInt8},
    "QInt8 per channel": {"weight_type": QuantType.QInt8, "per_channel": True},
}


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """Takes no mask, since a piece of audio runs alone and has no padding."""

    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        model = ParakeetForTDT.from_pretrained(checkpoint, attn_implementation="eager")
        self.encoder = model.encoder

    def forward(self, features: Any) -> Any:
        return self.encoder(features).last_hidden_state


def export(checkpoint: str, recording: str, folder: Path, fp32: Path) -> None:
    samples, rate = soundfile.read(recording, dtype="float32")
    features = AutoProcessor.from_pretrained(checkpoint)(samples, sampling_rate=rate).input_features
    encoder = Encoder(checkpoint).eval()
    with torch.no_grad():
        np.savez(folder / "fp32.npz", features=features, encoded=encoder(features))
        torch.onnx.export(
            encoder,
            # Of another length, so that the comparison with fp32 shows a length that got fixed.
            (features[:, : features.shape[1] // 2],),
            str(fp32),
            input_names=["features"],
            output_names=["encoded"],
            dynamic_axes={"features": {1: "frames"}, "encoded": {1: "steps"}},
            opset_version=17,
            dynamo=False,
        )
    del encoder
    for name, options in FORMATS.items():
        quantize_dynamic(fp32, folder / f"{name}.onnx", op_types_to_quantize=["MatMul"], **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[3]) as scratch:
        export(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(scratch) / "fp32.onnx")
