"""Every word that was said, and no other, from the default model and from Whisper base."""

import json
import os
import re

import numpy as np
import pytest
import soundfile

from tests.support import recordings, sounds
from tests.support.sounds import RATE, SEVEN, TICKET, TRAIN, hiss, music, silence, softer

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PROMPT = "Zentrix, FiberMax, CloudVault, Streamly"
SEEDS = int(os.environ.get("PARLEY_TEST_SEEDS", "3"))


def plain(text):
    """In lower case and without punctuation. Each digit is a word."""
    text = re.sub(r"\b20\b", "twenty", text.lower())
    return re.findall(r"[\w']+", re.sub(r"\d", lambda digit: f" {NUMBERS[int(digit[0])]} ", text))


def words_between(result, start, end):
    inside = [word for word in result["words"] if start < (word["start"] + word["end"]) / 2 < end]
    return plain(" ".join(word["word"] for word in inside))


@pytest.fixture(scope="module", params=["default", "openai/whisper-base"])
def run(request, parley, default_parts):
    flags = [] if request.param == "default" else ["--model", request.param]
    return lambda *args: parley("transcribe", *flags, *args, env=default_parts)


@pytest.fixture(scope="module")
def hear(run, tmp_path_factory):
    """The results for files, or for arrays of samples."""
    folder = tmp_path_factory.mktemp("recordings")

    def results(*inputs, flags=()):
        files = list(inputs)
        for index, given in enumerate(inputs):
            if isinstance(given, bytes):
                files[index] = folder / f"{index}.bin"
                files[index].write_bytes(given)
            elif isinstance(given, np.ndarray):
                files[index] = folder / f"{index}.wav"
                soundfile.write(files[index], given, RATE)
        return [
            json.loads(line) for line in run(*files, "--format", "json", *flags).stdout.splitlines()
        ]

    return results


def join(*parts):
    return np.concatenate(parts)


def test_soft_voices_repeats_and_clipped_words_are_all_there(hear):
    cases = [
        (join(TRAIN[0], silence(1), softer(TICKET[0], 25)), [TRAIN, TICKET]),
        (softer(join(TRAIN[0], TICKET[0]), 45), [TRAIN, TICKET]),
        (join(*[TRAIN[0], silence(0.3)] * 4, TICKET[0]), [TRAIN] * 4 + [TICKET]),
        (join(*[SEVEN[0], silence(0.3)] * 12), [SEVEN] * 12),
        (SEVEN[0], [SEVEN]),
        (TRAIN[0][: int(2.5 * RATE)], [TRAIN]),
    ]
    for result, (_, said) in zip(hear(*(samples for samples, _ in cases)), cases, strict=True):
        assert " ".join(plain(result["text"])) == " ".join(text for _, text in said)
        assert "warnings" not in result


def test_music_ringing_and_hiss_get_no_words(hear):
    noises = [music(12), sounds.ringing(3), hiss(25)]
    assert [result["text"] for result in hear(*noises)] == [""] * 3
    around = [join(noise, TRAIN[0], noise) for noise in noises]
    for result, noise in zip(hear(*around), noises, strict=True):
        assert plain(result["text"]) == plain(TRAIN[1])
        assert result["words"][0]["start"] == pytest.approx(len(noise) / RATE, abs=0.2)
        assert result["words"][-1]["end"] == pytest.approx(len(noise) / RATE + 2.6, abs=0.35)


@pytest.mark.parametrize("pause", [0.6, 20])
def test_the_language_changes_at_a_pause(hear, pause):
    gap = silence(pause)
    (result,) = hear(join(sounds.GERMAN, gap, TICKET[0], gap, sounds.JAPANESE))
    english = len(sounds.GERMAN) / RATE + pause
    japanese = english + len(TICKET[0]) / RATE + pause
    assert {"ich", "zeit"} <= set(words_between(result, 0, english))
    assert words_between(result, english, japanese) == plain(TICKET[1])
    written = "".join(word["word"] for word in result["words"] if word["start"] > japanese - 0.2)
    assert written.startswith("今日は天気") and not re.search("[a-z]", written)


def test_each_side_of_a_call_keeps_its_short_turns(hear):
    turns = [TRAIN, SEVEN, TICKET, SEVEN, TRAIN, SEVEN]
    padded = [join(samples, silence(0.5)) for samples, _ in turns]
    call = join(*(np.outer(samples, [1 - i % 2, i % 2]) for i, samples in enumerate(padded)))
    starts = np.cumsum([0, *map(len, padded[:-1])]) / RATE
    for flags in [[], ["--prompt", PROMPT]]:
        (result,) = hear(call, flags=["--separate-channels", *flags])
        segments = sorted(result["segments"], key=lambda segment: segment["start"])
        assert [plain(segment["text"]) for segment in segments] == [
            plain(text) for _, text in turns
        ]
        assert [segment["start"] for segment in segments] == pytest.approx(starts, abs=0.3)


def test_awkward_containers(hear):
    mp3, ogg = (
        recordings.sentence_as("-f", kind) + recordings.sentence_as("-ar", "44100", "-f", kind)
        for kind in ("mp3", "ogg")
    )
    results = hear(
        recordings.late_with_gap(),
        mp3,
        ogg,
        recordings.out_of_phase("-f", "mp3"),
        recordings.speech_on_track_2(),
    )
    assert [plain(result["text"]) for result in results] == [
        plain(TRAIN[1]) * n for n in (2, 2, 2, 1, 1)
    ]
    assert [segment["start"] for segment in results[0]["segments"]] == pytest.approx(
        [4, 12.8], abs=0.2
    )


def mixture(utterances, seed):
    """A recording, and the start, end and words of each utterance in it."""
    random = np.random.default_rng(seed)
    parts, said = [], []
    for index in random.choice(len(utterances), 6):
        samples, text = utterances[index]
        decibels = random.uniform(0, 25)
        for _ in range(random.choice([1, 1, 1, 3])):
            seconds = random.choice([0.4, 0.8, 1.3, 3, 7])
            fillers = [
                silence(seconds),
                hiss(seconds, 0.005, seed),
                sounds.tone(seconds, random.uniform(300, 1500)),
            ]
            parts += [silence(0.1), fillers[random.integers(3)], silence(0.1)]
            start = sum(map(len, parts)) / RATE
            parts.append(softer(samples, decibels))
            said.append((start, start + len(samples) / RATE, plain(text)))
    whole = join(*parts, silence(random.uniform(0, 1)))
    return whole + hiss(len(whole) / RATE + 1, 5e-5, seed)[: len(whole)], said


def check_mixtures(hear, utterances):
    mixtures = [mixture(utterances, seed) for seed in range(SEEDS)]
    for seed, result in enumerate(hear(*(samples for samples, _ in mixtures))):
        _, said = mixtures[seed]
        for word in result["words"]:
            assert any(
                start - 0.2 < word["start"] and word["end"] < end + 0.3 for start, end, _ in said
            ), (seed, word)
        for start, end, expected in said:
            heard = words_between(result, start - 0.2, end + 0.3)
            # Room for misheard words, but not for a lost or doubled phrase.
            slack = len(expected) // 4
            assert abs(len(heard) - len(expected)) <= slack, (seed, start, heard)
            assert sum(word not in heard for word in expected) <= 2 * slack, (seed, start, heard)


def test_mixtures_of_the_sample(hear):
    check_mixtures(hear, [TRAIN, TICKET, SEVEN])


def test_mixtures_of_real_utterances(hear, data_dir):
    lines = (data_dir / "librispeech/text").read_text().splitlines()
    short = [line.split(" ", 1) for line in lines if 8 < len(line.split()) < 16]
    check_mixtures(
        hear, [(sounds.read(data_dir / f"librispeech/{key}.flac"), text) for key, text in short]
    )


def test_the_hard_recordings(hear, data_dir):
    voice, dead = (
        "a voice from beyond the world was calling",
        "she has been dead these twenty years",
    )
    # A pattern for the words, and the times at which some segments start.
    cases = {
        "second_speaker.flac": (r".* his worship now it is the only amends .* done me", []),
        "quiet_reply.flac": (r"do not therefore .* easy one does .* stand it six months", []),
        "count_123_x5.flac": (" ".join(["one two three"] * 5), []),
        "digits_42_x8.flac": (" ".join(["four two"] * 8), []),
        "sentence_x4.flac": (" ".join([dead] * 4 + [voice]), []),
        "music_intro.flac": (f"{voice} {dead}", [8.5]),
        "ring_then_speech.flac": (f"{voice} {dead}", [18.5]),
        "music_only.flac": ("", []),
        "hiss.flac": ("", []),
        "spanish_then_english.flac": (
            f"buenos días a todos .* su gente {voice} {dead} do not .*",
            [],
        ),
        "audio_starts_at_4s.mp4": (voice, [4.5]),
        "gap_6s.mkv": (f"{voice} {dead}", [0.5, 10.1]),
        "out_of_phase.mp3": (voice, []),
        "speech_on_track_2.mp4": (dead, []),
    }
    results = hear(*(data_dir / "hard" / name for name in cases))
    for result, (name, (pattern, starts)) in zip(results, cases.items(), strict=True):
        assert re.fullmatch(pattern, " ".join(plain(result["text"]))), name
        found = [segment["start"] for segment in result["segments"]][: len(starts)]
        assert found == pytest.approx(starts, abs=0.15), name
        assert ("warnings" in result) == (name == "speech_on_track_2.mp4"), name


@pytest.mark.parametrize(
    ("name", "flags"), [("call_yes_no", ["--prompt", PROMPT]), ("call_account", [])]
)
def test_the_hard_calls(hear, data_dir, name, flags):
    (result,) = hear(data_dir / f"hard/{name}.wav", flags=["--separate-channels", *flags])
    turns = json.loads((data_dir / f"hard/{name}.json").read_text())
    heard = [[] for _ in turns]
    for segment in result["segments"]:
        (index,) = (
            i
            for i, turn in enumerate(turns)
            if turn["start"] - 0.2 < segment["start"] < segment["end"] < turn["end"] + 0.2
        )
        assert segment["channel"] == turns[index]["channel"]
        heard[index] += plain(segment["text"])
    for words, turn in zip(heard, turns, strict=True):
        said = plain(turn["text"])
        if len(said) <= 2 or turn["text"][0].isdigit():
            assert "".join(words) == "".join(said)
        else:
            assert sum(word in words for word in said) >= 0.6 * len(said)


def test_the_video_has_words_only_in_its_spoken_parts(hear, data_dir):
    (result,) = hear(data_dir / "hard/music_video.mp4")
    for part in json.loads((data_dir / "hard/music_video.json").read_text()):
        said = len(part["text"].split())
        heard = sum(
            part["start"] < (word["start"] + word["end"]) / 2 < part["end"]
            for word in result["words"]
        )
        assert heard == pytest.approx(said, abs=min(said, 1 + said // 4)), part


def test_a_title_stays_with_its_name(run, data_dir):
    cues = run(data_dir / "hard/abbreviation.flac", "--format", "srt").stdout
    assert re.search(r"Prof(\.|essor) Green", cues)


def test_each_closely_cut_digit_gets_a_word(hear, data_dir):
    faintest = [
        data_dir / f"digits/{name}.wav" for name in ("6_nicolas_1", "6_nicolas_2", "8_jackson_4")
    ]
    results = hear(*sorted((data_dir / "digits").glob("*_0.wav"))[::2], *faintest)
    assert [result["file"] for result in results if not result["text"]] == []
