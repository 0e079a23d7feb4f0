"""From the start of the caller's speech until the answer's sound stops."""

from collections.abc import Sequence
from statistics import median

from bench.report import Findings, verdict
from bench.voice.call import SOUND, call
from bench.voice.turns import Utterance

TARGET_MS = 200
_TASK = {"type": "input_text", "text": "Tell me a long story about a lighthouse."}


def _measure(utterance: Utterance, address: str) -> float:
    with call(address, "You are a storyteller.") as caller:
        caller.wait(lambda: caller.seconds > 0.1)
        caller.send(
            "conversation.item.create", item={"type": "message", "role": "user", "content": [_TASK]}
        )
        caller.send("response.create")
        caller.wait(lambda: caller.of(SOUND) and caller.seconds > caller.of(SOUND)[0].time + 1)
        onset = caller.seconds + utterance.start
        caller.say(utterance.samples)
        caller.wait(lambda: caller.of("response.done"))
        return 1000 * (caller.falls_silent(onset) - onset)


def measure_barge_in(utterances: Sequence[Utterance], address: str) -> Findings:
    times = [_measure(utterance, address) for utterance in utterances]
    text = (
        f"The sound stops {median(times):.0f} ms after the start of speech at the median, and "
        f"{max(times):.0f} ms at worst, over {len(times)} utterances. Target, {TARGET_MS} ms: "
        f"{verdict(median(times) <= TARGET_MS)}."
    )
    return Findings("Interruptions", [text], {"milliseconds": times})
