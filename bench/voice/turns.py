"""From the endpoint to the first answer token: a voice model against a chain of its two parts."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from statistics import median

import numpy as np
import soundfile
from numpy.typing import NDArray

from bench.corpus import Clip
from bench.process import BenchError
from bench.report import Findings, table, verdict
from bench.server import MODEL
from bench.voice.client import Response, audio, sequence

CHAT, VOICE = "chat", "voice"
TARGET_RATIO = 0.5
# Longer ones would favour the voice model.
SHORTEST_SECONDS, LONGEST_SECONDS = 5, 10
_RATE = 16000
_CHUNK = _RATE // 10
_SYSTEM = "You are a helpful voice assistant. Answer in one sentence."
_SAMPLING = json.dumps({"temperature": 0, "max_tokens": 8})


@dataclass(frozen=True)
class Utterance:
    """Its last chunk brings the endpoint: by its silence, or else by the parameter `finalize`."""

    name: str
    chunks: Sequence[NDArray[np.int16]]
    detected: bool

    def play(self, address: str, model: str, paced: bool) -> tuple[float, list[Response]]:
        """Returns when the last chunk left, and the responses from then on."""
        with sequence(address, model, "RESULT") as stream:
            if model == VOICE:
                sampling = {"sampling_parameters": np.array([[_SAMPLING]], dtype=object)}
                stream.send(sampling, system=_SYSTEM, segments=self.detected)
            else:
                stream.send(audio(self.chunks[0][:0]), segments=self.detected)
            stream.drain()
            due = time.perf_counter()
            for count, chunk in enumerate(self.chunks, 1):
                last = count == len(self.chunks)
                due += len(chunk) / _RATE
                if paced:
                    time.sleep(max(0, due - time.perf_counter()))
                elif last:
                    stream.drain()
                sent = stream.send(audio(chunk), finalize=last and not self.detected)
            return sent, [response for response in stream.drain() if response.time > sent]


@dataclass(frozen=True)
class Turn:
    name: str
    voice_ms: float
    whole_ms: float  # To transcribe all of the audio.
    live_ms: float  # To transcribe its last chunk.
    prefill_ms: float  # From the transcript to the first token.
    tokens_left: int  # Of the prompt, which the voice model computed after the endpoint.
    same_answer: bool


def _until_endpoint(address: str, chunks: Sequence[NDArray[np.int16]]) -> tuple[int, float]:
    """How many chunks it takes to close an utterance, and how long its words last."""
    with sequence(address, MODEL, "RESULT") as stream:
        for count, chunk in enumerate(chunks, 1):
            stream.send(audio(chunk), segments=True)
            first = stream.drain()[0]
            if not first.final:
                words = first.result["words"]
                return count, words[-1]["end"] - words[0]["start"]
    return 0, 0


def _utterances(clips: Sequence[Clip], address: str, detected: bool) -> Iterator[Utterance]:
    # Neighbours have one speaker.
    for index in np.random.default_rng(0).permutation(len(clips)):
        clip = clips[index]
        samples, rate = soundfile.read(clip.path, dtype="int16")
        if rate != _RATE:
            raise BenchError(f"the recordings must have {_RATE} samples a second")
        if detected:
            samples = np.pad(samples, (0, 3 * _RATE))
        chunks = [samples[at : at + _CHUNK] for at in range(0, len(samples), _CHUNK)]
        count, seconds = _until_endpoint(address, chunks) if detected else (None, clip.seconds)
        if SHORTEST_SECONDS <= seconds <= LONGEST_SECONDS:
            yield Utterance(clip.name, chunks[:count], detected)


def _first_token(address: str, text: str) -> tuple[float, str]:
    """In a session that is open already. Also returns the answer."""
    inputs = {
        "text_input": np.array([text], dtype=object),
        "sampling_parameters": np.array([_SAMPLING], dtype=object),
        "stream": np.array([True]),
        "exclude_input_in_output": np.array([True]),
    }
    with sequence(address, CHAT, "text_output") as stream:
        stream.send({}, system=_SYSTEM)
        stream.drain()
        sent = stream.send(inputs, end=True)
        responses = stream.drain()
    return responses[0].time - sent, "".join(r.outputs["text_output"] for r in responses)


def _measure(utterance: Utterance, voice: str, chain: str) -> Turn:
    sent, responses = utterance.play(voice, VOICE, paced=True)
    events = {r.result["event"]: r for r in reversed(responses)}  # The first of each kind.
    if not {"heard", "answer", "done"} <= events.keys():
        raise BenchError(f"{utterance.name} got no answer")
    done = events["done"].result

    live_sent, live = utterance.play(chain, MODEL, paced=False)
    whole = Utterance(utterance.name, [np.concatenate(utterance.chunks)], utterance.detected)
    whole_sent, transcribed = whole.play(chain, MODEL, paced=False)
    prefill, answer = _first_token(chain, live[0].result["text"])
    turn = Turn(
        name=utterance.name,
        voice_ms=1000 * (events["answer"].time - sent),
        whole_ms=1000 * (transcribed[0].time - whole_sent),
        live_ms=1000 * (live[0].time - live_sent),
        prefill_ms=1000 * prefill,
        tokens_left=done["prompt_tokens"] - done["cached_tokens"],
        same_answer=answer == done["text"],
    )
    print(turn, file=sys.stderr, flush=True)
    return turn


def summarize(title: str, turns: Sequence[Turn]) -> Findings:
    times = {
        "The voice model": [t.voice_ms for t in turns],
        "Transcribe, then prefill": [t.whole_ms + t.prefill_ms for t in turns],
        "Transcribe live, then prefill": [t.live_ms + t.prefill_ms for t in turns],
    }
    (_, ours), *baselines = times.items()
    ratios = {name: sum(ours) / sum(values) for name, values in baselines}
    rows = [
        {
            "From the endpoint to the first token": name,
            "Mean, ms": f"{np.mean(values):.0f}",
            "Median, ms": f"{median(values):.0f}",
            "Worst, ms": f"{max(values):.0f}",
            "The voice model's share of the mean": f"{ratios[name]:.2f}" if name in ratios else "",
            f"Target, {TARGET_RATIO}": (
                verdict(ratios[name] <= TARGET_RATIO) if name in ratios else ""
            ),
        }
        for name, values in times.items()
    ]
    text = (
        f"{len(turns)} utterances of {SHORTEST_SECONDS} to {LONGEST_SECONDS} s, on one core. "
        f"Prompt tokens left to compute at the endpoint: "
        f"{np.mean([t.tokens_left for t in turns]):.1f} on average."
    )
    differing = " ".join(turn.name for turn in turns if not turn.same_answer)
    failures = {"The comparison of the answers": differing} if differing else {}
    figures = {"turns": list(map(asdict, turns)), "ratios": ratios}
    return Findings(title, [text, table(rows)], figures, failures)


def measure_turns(
    clips: Sequence[Clip], count: int, detected: bool, voice: str, chain: str
) -> Findings:
    """The two addresses are of two servers, so that neither finds the other's tokens cached."""
    utterances = list(islice(_utterances(clips, chain, detected), count))
    if len(utterances) < count:
        raise BenchError(f"only {len(utterances)} utterances are long enough; lower --turns")
    for address in (voice, chain):
        # Both begin with the system prompt cached, and the graph expanded for these words.
        _first_token(address, "Hello")
        for utterance in utterances:
            utterance.play(address, MODEL, paced=False)
    turns = [_measure(utterance, voice, chain) for utterance in utterances]
    return summarize(
        "Turns that end at a pause" if detected else "Turns that the client ends", turns
    )
