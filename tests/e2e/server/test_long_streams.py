"""Utterances within a stream, and streams that go on for long."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.server.harness import RATE, silence

SEGMENTS = {"segments": True}
# Set PARLEY_TEST_MINUTES=120 to see the same over two hours.
MINUTES = int(os.environ.get("PARLEY_TEST_MINUTES", "10"))


def utterances(responses):
    return [r for r in responses if "CTM" in r.outputs and r.text]


def test_a_chunk_with_an_endpoint_is_still_answered(server, speech, reference):
    audio = np.concatenate([speech, silence(3), speech])
    responses = server.stream().recognize(audio, 8000, parameters=SEGMENTS)
    spoken = utterances(responses)
    assert " ".join(r.text for r in spoken) == f"{reference.text} {reference.text}"
    assert (
        spoken[0].result["endpoint"] and not spoken[0].final and "RAW_LATTICE" in spoken[0].outputs
    )
    answer = responses[responses.index(spoken[0]) + 1]
    assert answer.final and not answer.result["final"]
    assert [int(r.ctm[0][1]) for r in spoken] == [r.result["segment"] for r in spoken]
    assert spoken[-1].result["segment"] > 0

    joined = server.infer(audio, parameters=SEGMENTS)
    assert [line[1:] for line in joined.ctm] == [line[1:] for r in spoken for line in r.ctm]
    assert [s for s in joined.result["segments"] if s["text"]] == [r.result for r in spoken]


def test_the_endpoint_silence_is_adjustable(server, speech):
    audio = np.concatenate([speech, silence(2), speech])

    def count(milliseconds):
        parameters = SEGMENTS | {"endpoint_silence_ms": milliseconds}
        return len(utterances(server.stream().recognize(audio, RATE, parameters=parameters)))

    assert count(4500) == 1 < count(500)


def test_finalize_closes_the_utterance(server, speech, reference):
    stream = server.stream()
    first = stream.ask(speech, start=True, parameters={"finalize": True})
    assert first.result["final"] and first.text == reference.text
    second = stream.ask(speech, end=True)
    assert second.text == reference.text and second.ctm[0][1] == "1"
    assert second.result["words"][0]["start"] >= len(speech) / RATE


def resident_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


@pytest.mark.unsanitized
def test_a_long_stream_at_full_speed_keeps_time_in_level_memory(serve, speech, reference):
    minute = np.concatenate([speech, silence(60)])[: 60 * RATE]
    words, memory = [], []
    # The client sends far more than this at once, so it meets back-pressure.
    with serve("--max-queued-requests", 4, "--threads", 1) as server:
        stream = server.stream()
        stream.ask(silence(0), start=True, parameters=SEGMENTS)
        for _ in range(MINUTES):
            for second in np.split(minute, 60):
                stream.send(second)
        for _ in range(MINUTES):
            words += [w for r in utterances(stream.until_finals(60)) for w in r.result["words"]]
            memory.append(resident_megabytes(server))
        assert stream.ask([], end=True).result["end"] == 60 * MINUTES

    expected = reference.result["words"]
    assert [w["word"] for w in words] == [w["word"] for w in expected] * MINUTES
    starts = [60 * n + w["start"] for n in range(MINUTES) for w in expected]
    assert [w["start"] for w in words] == pytest.approx(starts, abs=0.15)
    assert memory[-1] < max(memory[: MINUTES // 3]) + 5
