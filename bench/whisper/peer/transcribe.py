"""Transcribes WAV files with faster-whisper, a JSON line each. This process is measured."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, batched, pairwise

import av
import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.vad import get_vad_model
from numpy.typing import NDArray

RATE = 16000
WINDOW = 30 * RATE

type Audio = dict[str, NDArray[np.float32]]  # By file.


def read(file: str) -> NDArray[np.float32]:
    """Faster than the package's own reader, which collects garbage after each file."""
    resampler = av.AudioResampler("s16", "mono", RATE)
    with av.open(file) as audio:
        # None flushes the resampler.
        frames = [
            out for frame in [*audio.decode(audio=0), None] for out in resampler.resample(frame)
        ]
    samples = np.concatenate([np.zeros(0, np.int16), *(frame.to_ndarray()[0] for frame in frames)])
    return samples.astype(np.float32) / np.float32(32768)


class Transcriber:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._model = WhisperModel(
            arguments.model,
            device="cpu",
            compute_type="int8",
            cpu_threads=arguments.cpu_threads,
            num_workers=arguments.workers,
        )
        self._batch, self._context = arguments.batch, arguments.context
        self._options = {"language": "en", "beam_size": arguments.beam}
        self._vad, self._beam = arguments.vad, arguments.beam
        if self._batch or self._vad:
            get_vad_model()  # So that it counts as loading.

    def __call__(self, audio: Audio) -> dict[str, str]:
        short = {file: samples for file, samples in audio.items() if len(samples) <= WINDOW}
        texts = self._together(short) if self._batch and short else {}
        return {file: texts[file] if file in texts else self._alone(audio[file]) for file in audio}

    def _alone(self, samples: NDArray[np.float32]) -> str:
        if self._vad:
            segments, _ = self._model.transcribe(samples, beam_size=self._beam, vad_filter=True)
        elif self._batch:
            pipeline = BatchedInferencePipeline(self._model)
            segments, _ = pipeline.transcribe(samples, batch_size=self._batch, **self._options)
        else:
            segments, _ = self._model.transcribe(
                samples,
                # Times are only needed to find where the next window starts.
                without_timestamps=len(samples) <= WINDOW,
                condition_on_previous_text=self._context,
                **self._options,
            )
        return "".join(segment.text for segment in segments)

    def _together(self, audio: Audio) -> dict[str, str]:
        """The pipeline batches the clips of one recording, so the files become such clips."""
        edges = [edge / RATE for edge in accumulate(map(len, audio.values()), initial=0)]
        segments, _ = BatchedInferencePipeline(self._model).transcribe(
            np.concatenate(list(audio.values())),
            clip_timestamps=[{"start": start, "end": end} for start, end in pairwise(edges)],
            batch_size=self._batch,
            **self._options,
        )
        texts = dict.fromkeys(audio, "")
        starts = dict(zip(audio, edges, strict=False))
        for segment in segments:
            clip_start = segment.seek / self._model.frames_per_second
            texts[min(starts, key=lambda file: abs(starts[file] - clip_start))] += segment.text
        return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--beam", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--cpu-threads", type=int, required=True, help="of each worker")
    parser.add_argument("--batch", type=int, default=0, help="use BatchedInferencePipeline")
    parser.add_argument("--context", action="store_true", help="prompt with the text so far")
    parser.add_argument("--vad", action="store_true", help="its defaults, with vad_filter")
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()
    transcriber = Transcriber(arguments)

    def transcribe(files: tuple[str, ...]) -> dict[str, str]:
        audio = {file: samples for file in files if len(samples := read(file))}
        return dict.fromkeys(files, "") | transcriber(audio)

    with ThreadPoolExecutor(arguments.workers) as pool:
        for texts in pool.map(transcribe, batched(arguments.files, arguments.batch or 1)):
            for file, text in texts.items():
                print(json.dumps({"file": file, "text": text}))


if __name__ == "__main__":
    main()
