import base64

from bench.voice.call import SOUND, Call, Event
from bench.voice.turns import Turn, summarize


def test_each_target_is_judged_by_the_median():
    times = [(10, 450, 200, False), (40, 520, 100, True), (600, 990, 120, False)]
    findings = summarize("Turns", [Turn("a b", "a b", "a c", *each) for each in times])
    text = findings.to_markdown()
    assert "| 500: NOT met |" in text and "| 50: met |" in text
    assert "0.33 of the chain's time. Target, 0.25: NOT met. 1 of 3 turns" in text
    assert "WER is 0.0%, and the chain's 50.0%" in text


def test_the_player_falls_silent_at_its_first_gap_after_the_onset():
    second = {"type": SOUND, "delta": base64.b64encode(bytes(48000))}
    caller = Call(None)
    caller.events = [Event(time, second) for time in (0, 2, 2.5, 6)]
    assert [caller.falls_silent(onset) for onset in (0.5, 2.2, 6.1)] == [1, 4, 7]
