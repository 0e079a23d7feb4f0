"""Times ONNX Runtime's encoder, with the settings that a trial finds fastest. Prints JSON."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
import soundfile
from numpy.typing import NDArray
from transformers import AutoProcessor

FRAMES_PER_SECOND = 100
TRIAL_FRAMES = 64 * FRAMES_PER_SECOND  # An even number of pieces of each length.
USUAL_WEIGHTS = "QUInt8"

type Features = NDArray[np.float32]  # Batch of one, frames, mel bins.


class Encoder:
    def __init__(self, model: Path, workers: int, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._workers = workers

    def __call__(self, features: Features) -> Any:
        return self._session.run(None, {"features": features})[0]

    def seconds(self, pieces: list[Features]) -> float:
        # The longest go first, so that the workers end together.
        pieces = sorted(pieces, key=lambda piece: -piece.shape[1])
        start = time.monotonic()
        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(self, pieces))
        return time.monotonic() - start


def cut(recordings: list[Features], seconds: int | None) -> list[Features]:
    """Into pieces of at least that length."""
    if seconds is None:
        return recordings
    counts = (max(r.shape[1] // (seconds * FRAMES_PER_SECOND), 1) for r in recordings)
    return [p for r, n in zip(recordings, counts, strict=True) for p in np.array_split(r, n, 1)]


def beginning(recordings: list[Features], frames: int) -> list[Features]:
    """Whole recordings within so many frames, or the start of the first."""
    fit = int((np.cumsum([recording.shape[1] for recording in recordings]) <= frames).sum())
    return recordings[:fit] or [recordings[0][:, :frames]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--checkpoint", required=True)
    parser.add_argument("--export", type=Path, required=True, help="the folder of export.py")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeats", type=int, required=True)
    parser.add_argument("--pieces", type=int, nargs="+", default=[None], help="lengths to try")
    arguments = parser.parse_args()

    processor = AutoProcessor.from_pretrained(arguments.checkpoint)
    recordings = [
        processor(samples, sampling_rate=rate).input_features.numpy()
        for samples, rate in (soundfile.read(file, dtype="float32") for file in arguments.files)
    ]
    sample = beginning(recordings, TRIAL_FRAMES)
    fp32 = np.load(arguments.export / "fp32.npz")

    trials: list[dict[str, Any]] = []
    encoders = {}
    for model in sorted(arguments.export.glob("*.onnx")):
        for workers in sorted({1, arguments.threads}):
            threads = arguments.threads // workers
            encoder = encoders[model.stem, workers] = Encoder(model, workers, threads)
            difference = encoder(fp32["features"]) - fp32["encoded"]  # Also the warm-up.
            error = float(np.linalg.norm(difference) / np.linalg.norm(fp32["encoded"]))
            for length in arguments.pieces:
                setting = {"weights": model.stem, "workers": workers, "piece_seconds": length}
                seconds = encoder.seconds(cut(sample, length))
                trials.append(setting | {"error": error, "seconds": seconds})

    # Without VNNI, signed weights can overflow a sum, so a format must be no less accurate.
    bar = max(trial["error"] for trial in trials if trial["weights"] == USUAL_WEIGHTS)
    best = min((t for t in trials if t["error"] <= bar), key=lambda trial: trial["seconds"])
    encoder = encoders[best["weights"], best["workers"]]
    pieces = cut(recordings, best["piece_seconds"])
    seconds = median(encoder.seconds(pieces) for _ in range(arguments.repeats))
    print(json.dumps(best | {"seconds": seconds, "trials": trials}))


if __name__ == "__main__":
    main()
