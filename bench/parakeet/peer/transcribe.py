"""Transcribes WAV files with `transformers` in fp32, a JSON line each. This process is measured.

transcribe.py CHECKPOINT THREADS FILE...
"""

import json
import sys

import soundfile
import soxr
import torch
from transformers import AutoProcessor, ParakeetForTDT

RATE = 16000


def main(checkpoint: str, threads: str, *files: str) -> None:
    torch.set_num_threads(int(threads))
    processor = AutoProcessor.from_pretrained(checkpoint)
    model = ParakeetForTDT.from_pretrained(checkpoint, dtype=torch.float32)
    for file in files:
        samples, rate = soundfile.read(file, dtype="float32")
        text = ""
        if len(samples):
            if rate != RATE:
                samples = soxr.resample(samples, rate, RATE)
            tokens = model.generate(**processor(samples, sampling_rate=RATE)).sequences
            text = processor.batch_decode(tokens, skip_special_tokens=True)[0]
        print(json.dumps({"file": file, "text": text}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
