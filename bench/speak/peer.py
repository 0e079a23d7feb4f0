"""peer.py VOICE THREADS: speaks each line of JSON, [text, file], and prints the times."""

import json
import sys
import time
import wave
from pathlib import Path

import onnxruntime
from piper import PiperConfig, PiperVoice

if __name__ == "__main__":
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[2])
    config = PiperConfig.from_dict(json.loads(Path(f"{sys.argv[1]}.json").read_bytes()))
    voice = PiperVoice(onnxruntime.InferenceSession(sys.argv[1], options), config)
    for line in sys.stdin:
        text, path = json.loads(line)
        began, cpu = time.perf_counter(), time.process_time()
        chunks = (chunk.audio_int16_bytes for chunk in voice.synthesize(text))
        sound = next(chunks)
        first = time.perf_counter() - began
        sound += b"".join(chunks)
        cpu = time.process_time() - cpu
        with wave.open(path, "wb") as file:
            file.setparams((1, 2, config.sample_rate, 0, "NONE", ""))
            file.writeframes(sound)
        print(json.dumps([first, cpu]), flush=True)
