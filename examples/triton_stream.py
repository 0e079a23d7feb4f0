"""Streams a recording to `parley serve` with the stock Triton client, and prints the words.

Usage: python triton_stream.py HOST:PORT MODEL FILE
"""

import json
import sys
import uuid

import numpy as np
import soundfile
import tritonclient.grpc as triton


def show(result: triton.InferResult, error: Exception | None) -> None:
    if error:
        print(error, file=sys.stderr)
        return
    transcript = json.loads(result.as_numpy("RESULT").item())
    for warning in transcript["warnings"]:
        print(warning, file=sys.stderr)
    if transcript["text"]:
        print(transcript["text"])


address, model, file = sys.argv[1:]
channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
samples = channels.mean(axis=1) * np.float32(32768)  # WAV_DATA is in the 16-bit range
step = rate // 5
sequence = str(uuid.uuid4())

# Leaving the block waits for the responses.
with triton.InferenceServerClient(address) as client:
    client.start_stream(show)
    for start in range(0, len(samples), step):
        chunk = samples[np.newaxis, start : start + step]
        client.async_stream_infer(
            model,
            [triton.InferInput("WAV_DATA", chunk.shape, "FP32").set_data_from_numpy(chunk)],
            outputs=[triton.InferRequestedOutput("RESULT")],
            sequence_id=sequence,
            sequence_start=start == 0,
            sequence_end=start + step >= len(samples),
            parameters={"sample_rate": rate},
        )
