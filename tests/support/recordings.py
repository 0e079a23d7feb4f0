"""Awkward recordings, which ffmpeg makes from the sample."""

import subprocess
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[2] / "examples/sample.flac"
# The sample's first sentence, which starts within its first half second.
SENTENCE = "the morning train leaves the station at seven"
SPOKEN = ("-t", "2.8", "-i", SAMPLE)
PICTURE = ("-f", "lavfi", "-i", "color=d=14:s=16x16:r=5")


def ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", *arguments, "-"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def sentence_as(*options):
    return ffmpeg(*SPOKEN, *options)


def late_with_gap():
    """A video with the sentence 4 s in, and again 6 s after its end."""
    sound = (
        "-itsoffset",
        "4",
        *SPOKEN,
        "-af",
        "aloop=1:44800,asetpts='4/TB+(N+gte(N,44800)*96000)/SR/TB'",
    )
    return ffmpeg(*PICTURE, *sound, "-c:v", "mpeg4", "-c:a", "pcm_s16le", "-f", "matroska")


def out_of_phase(*options):
    return sentence_as("-af", "pan=stereo|c0=c0|c1=-1*c0", *options)


def speech_on_track_2():
    silence = ("-f", "lavfi", "-i", "anullsrc=d=3")
    return ffmpeg(*silence, *SPOKEN, "-map", "0", "-map", "1", "-c:a", "flac", "-f", "matroska")
