from pathlib import Path

import numpy as np
import pytest
import soundfile

from bench import boost, live, memory, vosk_live
from bench.corpus import Clip


@pytest.mark.parametrize(("first", "capacity"), [(6, 0), (6, 4), (6, 13), (50, 170), (50, 400)])
def test_the_search_comes_within_five_percent(first, capacity):
    def measure(streams):
        latency = {"count": 1, "p99": 301 if streams > capacity else 300}
        return live.Run(streams, latency, latency, 0, busy=0.8 * streams / max(capacity, 1))

    assert capacity / 1.05 <= live.most_streams(live.search(measure, first)) <= capacity


def test_vosk_gets_each_chunk_when_it_has_been_spoken():
    half_a_second = bytes(vosk_live.BYTES_PER_SECOND // 2)
    chunks = list(vosk_live.Schedule([half_a_second], 0, 1).chunks(stream=1, streams=4))
    assert [chunk.due for chunk in chunks] == pytest.approx([0.25, 0.45, 0.55, 0.75, 0.95])
    assert [chunk.last for chunk in chunks] == [False, False, True, False, False]


def test_vosks_percentiles_use_the_nearest_rank():
    expected = {"count": 200, "p50": 100_000, "p95": 190_000, "p99": 198_000, "max": 200_000}
    assert vosk_live.percentiles(range(200, 0, -1)) == expected


def clip(name, text=""):
    return Clip(Path(f"{name}.wav"), 1, text)


def test_no_speaker_is_in_both_halves():
    halves = boost.split_by_speaker([clip(name) for name in ("3-1", "1-1", "2-1", "1-2")])
    assert [[c.name for c in half] for half in halves] == [["3-1", "1-1", "1-2"], ["2-1"]]


def test_distractors_are_rare_words_that_were_not_spoken():
    clips = [clip("a", "THE YAK YAK"), clip("b", "THE GNU YAK")]
    lists = boost.make_lists(clips, {"yak", "gnu", "emu"})
    assert lists.distractors == {"a": ["gnu"], "b": []}
    assert boost.count_missed(lists.spoken, {"a": "yak gnu", "b": "yak yak"}) == 2


def test_a_long_file_repeats_the_clips(tmp_path):
    samples = np.arange(7000, dtype=np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    memory.write_long_file([Clip(tmp_path / "a.wav", 0, "")], 1 / 3600, tmp_path / "long.wav")
    written = soundfile.read(tmp_path / "long.wav", dtype="int16")[0]
    assert np.array_equal(written, np.tile(samples, 3)[:16000])
