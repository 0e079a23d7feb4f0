"""From the end of speech to the first sound: a voice model against a chain of its three parts."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median

import numpy as np
import soundfile

from bench.corpus import Clip
from bench.process import BenchError
from bench.report import Findings, table, verdict
from bench.voice.call import RATE, SOUND, Samples, call
from bench.voice.chain import SYSTEM, chain, speech_times
from bench.word_errors import count_errors, plain

SHORTEST_SECONDS, LONGEST_SECONDS = 2, 8
AFTER_ENDPOINT_MS, AFTER_SPEECH_MS, SHARE_OF_CHAIN = 50, 500, 0.25


@dataclass(frozen=True)
class Utterance:
    clip: Clip
    samples: Samples
    start: float  # Of its speech.
    end: float


@dataclass(frozen=True)
class Turn:
    reference: str
    heard: str
    chain_heard: str
    after_endpoint_ms: float
    after_speech_ms: float
    chain_ms: float
    cut_off: bool  # An answer began before the speaker had finished.


def choose(clips: Sequence[Clip], count: int, address: str) -> list[Utterance]:
    fitting = [clip for clip in clips if SHORTEST_SECONDS <= clip.seconds <= LONGEST_SECONDS]
    if len(fitting) < count:
        raise BenchError(f"only {len(fitting)} utterances have the right length; lower --turns")
    utterances = []
    for index in np.random.default_rng(0).permutation(len(fitting))[:count]:
        samples, rate = soundfile.read(fitting[index].path, dtype="int16")
        if rate != RATE:
            raise BenchError(f"the recordings must have {RATE} samples a second")
        utterances.append(Utterance(fitting[index], samples, *speech_times(address, samples)))
    return utterances


def _measure(utterance: Utterance, voice: str, chained: str) -> Turn:
    with call(voice, SYSTEM) as caller:

        def last_turn() -> list[tuple[float, float]]:
            """Its endpoint, and when the server ended it."""
            stops = caller.of("input_audio_buffer.speech_stopped")
            ends = [(stop.fields["audio_end_ms"] / 1000, stop.time) for stop in stops]
            return [each for each in ends if each[0] > utterance.end][:1]

        caller.say(utterance.samples)
        caller.wait(lambda: last_turn() and caller.of(SOUND, last_turn()[0][1]))
        ((endpoint, ended),) = last_turn()
        sound = caller.of(SOUND, ended)[0].time
        turns = caller.of("conversation.item.input_audio_transcription.completed")
    baseline = chain(chained, utterance.samples)
    turn = Turn(
        reference=utterance.clip.text,
        heard=plain(" ".join(event.fields["transcript"] for event in turns)),
        chain_heard=plain(baseline.text),
        after_endpoint_ms=1000 * (sound - endpoint),
        after_speech_ms=1000 * (sound - utterance.end),
        chain_ms=baseline.milliseconds,
        cut_off=any(event.time < ended for event in turns),
    )
    print(turn, file=sys.stderr, flush=True)
    return turn


def _row(name: str, values: Sequence[float], target: float | None) -> dict[str, str]:
    return {
        "The first sound": name,
        "Median, ms": f"{median(values):.0f}",
        "p90, ms": f"{np.percentile(values, 90):.0f}",
        "Target": "" if target is None else f"{target:.0f}: {verdict(median(values) <= target)}",
    }


def summarize(title: str, turns: Sequence[Turn]) -> Findings:
    ours, theirs = [t.after_endpoint_ms for t in turns], [t.chain_ms for t in turns]
    share = median(ours) / median(theirs)
    rows = [
        _row("After the end of speech", [t.after_speech_ms for t in turns], AFTER_SPEECH_MS),
        _row("After the endpoint", ours, AFTER_ENDPOINT_MS),
        _row("After the endpoint, over three HTTP routes", theirs, None),
    ]
    references = {str(i): turn.reference for i, turn in enumerate(turns)}
    errors = count_errors(references, {str(i): t.heard for i, t in enumerate(turns)})
    chain_errors = count_errors(references, {str(i): t.chain_heard for i, t in enumerate(turns)})
    cut_off = sum(turn.cut_off for turn in turns)
    text = (
        f"The voice model takes {share:.2f} of the chain's time. Target, {SHARE_OF_CHAIN}: "
        f"{verdict(share <= SHARE_OF_CHAIN)}. {cut_off} of {len(turns)} turns were cut off early. "
        f"The WER is {errors.percent:.1f}%, and the chain's {chain_errors.percent:.1f}%."
    )
    figures = {"turns": list(map(asdict, turns)), "share": share, "cut_off": cut_off}
    return Findings(title, [table(rows), text], figures)


def measure_turns(
    title: str, utterances: Sequence[Utterance], voice: str, chained: str
) -> Findings:
    """The two addresses are of two servers, so that neither finds the other's tokens cached."""
    for address in (voice, chained):
        # Both begin with the system prompt cached, and the graph expanded for these words.
        chain(address, utterances[0].samples[: len(utterances[0].samples) // 2])
        for utterance in utterances:
            speech_times(address, utterance.samples)
    return summarize(title, [_measure(utterance, voice, chained) for utterance in utterances])
