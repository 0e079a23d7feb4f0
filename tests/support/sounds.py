"""Speech from the project's own recordings, and sounds that are not speech, at 16 kHz."""

from pathlib import Path

import numpy as np
import soundfile

RATE = 16000
ROOT = Path(__file__).resolve().parents[2]


def read(path):
    samples, rate = soundfile.read(path)
    assert rate == RATE
    return samples


def _of_sample(start, end):
    return read(ROOT / "examples/sample.flac")[int(start * RATE) : int(end * RATE)]


TRAIN = _of_sample(0, 2.8), "the morning train leaves the station at seven"
TICKET = (
    _of_sample(2.85, 8),
    "please bring your ticket and a warm coat because it is cold in the mountains",
)
SEVEN = _of_sample(2.03, 2.7), "seven"
GERMAN = read(ROOT / "tests/speech/whisper/german.flac")
JAPANESE = read(ROOT / "tests/speech/whisper/japanese.flac")


def silence(seconds):
    return np.zeros(int(seconds * RATE))


def softer(samples, decibels):
    return samples * 10 ** (-decibels / 20)


def hiss(seconds, level=0.02, seed=0):
    return np.random.default_rng(seed).normal(0, level, int(seconds * RATE))


def tone(seconds, *hertz):
    time = np.arange(int(seconds * RATE)) / RATE
    return sum(0.1 * np.sin(2 * np.pi * each * time) for each in hertz)


def ringing(rings):
    return np.tile(np.concatenate([tone(2, 440, 480), silence(4)]), rings)


def music(seconds, seed=0):
    """Plucked chords, four in a second."""
    notes = 220 * 2 ** (
        np.random.default_rng(seed).choice([0, 2, 4, 5, 7, 9, 12], 4 * seconds) / 12
    )
    decay = np.exp(-8 * np.arange(RATE // 4) / RATE)
    return np.concatenate([decay * tone(0.25, note, 1.5 * note, 2 * note) for note in notes])
