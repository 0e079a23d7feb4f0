"""Correcting a transcript in the console, hearing its words, and exporting it."""

import csv
import io

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.e2e.server.console.driver import as_file, utterance
from tests.support import recordings, sounds
from tests.support.sounds import RATE, TRAIN

# From now on, notes the sound that leaves the player.
TAP = """audio => {
    const context = new AudioContext({sampleRate: 16000});
    const tap = context.createScriptProcessor(4096, 1, 1);
    window.tapped = [];
    tap.onaudioprocess = ({inputBuffer}) => tapped.push(...inputBuffer.getChannelData(0));
    context.createMediaElementSource(audio).connect(tap).connect(context.destination);
    audio.addEventListener("pause", () => (window.tappedAtPause = tapped.length));
}"""
# Where the sample has that word, in seconds.
SEVEN = (2.03, 2.7)


def variable_bitrate_mp3(folder):
    """Noise takes many more bits than silence, so a seek by the file's table lands far off."""
    samples = [sounds.hiss(30, 0.01), sounds.silence(150), TRAIN[0], sounds.silence(60)]
    soundfile.write(folder / "source.wav", np.concatenate(samples), RATE)
    options = ("-ar", "44100", "-q:a", "0", folder / "talk.mp3", "-f", "null")
    recordings.ffmpeg("-i", folder / "source.wav", *options)
    return folder / "talk.mp3"


def video_with_late_sound(folder):
    picture = ("-f", "lavfi", "-i", "testsrc=d=8:s=160x90:r=5")
    sound = ("-itsoffset", "4", *recordings.SPOKEN)
    recordings.ffmpeg(*picture, *sound, "-c:v", "libvpx", folder / "late.webm", "-f", "null")
    return folder / "late.webm"


@pytest.mark.parametrize("make", [variable_bitrate_mp3, video_with_late_sound])
def test_a_click_plays_the_sound_of_that_word(console, tmp_path, make):
    console.open().transcribe(make(tmp_path))
    console.find("audio").evaluate(TAP)
    console.word("seven").click()
    console.page.wait_for_function("() => tapped.length > window.tappedAtPause + 8192")
    played = np.array(console.page.evaluate("tapped"))
    word = TRAIN[0][int(SEVEN[0] * RATE) : int(SEVEN[1] * RATE)]
    # A loaded machine may drop a block, so the word is looked for piece by piece.
    pieces = [piece for piece in np.array_split(word, 12) if piece.std() > 0.2 * word.std()]

    def likeness(piece):
        energy = np.convolve(played**2, np.ones(len(piece)), "valid") + 1e-6
        return max(np.correlate(played, piece) / np.sqrt(energy * (piece @ piece)))

    assert np.median([likeness(piece) for piece in pieces]) > 0.9
    assert played @ played == pytest.approx(word @ word, rel=0.4)


def test_a_video_follows_the_player_with_corrected_captions(console, tmp_path):
    console.open().transcribe(video_with_late_sound(tmp_path))
    expect(console.find("video")).to_be_visible()
    console.correct("train", "Tram")
    console.word("station").click()
    shown = """() => {
        const video = document.querySelector("video");
        const [cue] = video.textTracks[0]?.activeCues ?? [];
        return video.paused && video.currentTime > 5 && cue?.text.includes("morning Tram leaves");
    }"""
    console.page.wait_for_function(shown)
    console.page.reload()
    expect(console.find("video")).to_be_visible()
    console.word("seven").click()
    console.page.wait_for_function(shown)


def test_the_transcript_follows_playback(console, sample):
    console.fake_stream([utterance(f"word{i} " * 4 + "end", 2 * i) for i in range(50)], seconds=100)
    console.open().transcribe(sample.path)
    expect(console.word("word45")).not_to_be_in_viewport()
    console.find("audio").evaluate("audio => { audio.currentTime = 90; audio.play(); }")
    expect(console.find(".playing")).to_be_in_viewport()
    expect(console.word("word0")).not_to_be_in_viewport()
    console.open("chat").open()
    expect(console.find("audio")).to_have_js_property("paused", True)
    console.find("audio").evaluate("audio => { audio.currentTime = 0; }")
    expect(console.word("word0")).to_be_in_viewport()


def test_corrections_keep_their_times_and_reach_every_export(console, sample):
    console.fake_stream([utterance("the morning um train", 1), utterance("at seven", 10)])
    console.open().transcribe(sample.path)
    keyboard = console.page.keyboard
    console.correct("the", "=The")
    console.word("um").press("Delete")
    expect(console.word("train")).to_be_focused()
    keyboard.type("tram line.")
    console.word("at").click()
    expect(console.words).to_have_text(["=The", "morning", "tram", "line.", "at", "seven"])
    expect(console.status).to_contain_text("6 words")

    first = "=The morning tram line."
    assert console.download("text")[1] == f"{first}\nat seven\n"
    assert f"00:00:01,000 --> 00:00:02,600\n{first}\n" in console.download("SRT")[1]
    assert f"00:00:01.000 --> 00:00:02.600\n{first}\n" in console.download("VTT")[1]
    name, table = console.download("CSV")
    assert (name, table[0]) == ("sample.csv", "\ufeff")
    assert list(csv.reader(io.StringIO(table[1:]))) == [
        ["file", "channel", "start", "end", "text"],
        ["sample.flac", "1", "1.000", "2.600", f"'{first}"],
        ["sample.flac", "1", "10.000", "10.800", "at seven"],
    ]


def test_exports_are_those_of_the_program(console, parley, model_dir, sample):
    console.open().transcribe(as_file("sample.flac", sample.path.read_bytes()))
    for label in ("SRT", "VTT"):
        done = parley("transcribe", sample.path, "--model", model_dir, "--format", label.lower())
        assert console.download(label)[1] == done.stdout


def test_undo_and_redo_outlast_a_reload_and_escape_has_a_way_back(console, sample):
    console.fake_stream([utterance("one two"), utterance("three", 5)])
    console.open().transcribe(sample.path)
    keyboard = console.page.keyboard
    console.correct("one", "a b")
    console.word("three").press("Backspace")
    console.word("two").press("F2")
    keyboard.type("typed")
    keyboard.press("Escape")
    expect(console.words).to_have_text(["a", "b", "two"])
    keyboard.press("Control+y")
    expect(console.words).to_have_text(["a", "b", "typed"])
    console.page.reload()
    expect(console.words).to_have_count(3)
    for words in ("a b two", "a b two three", "one two three"):
        keyboard.press("Control+z")
        expect(console.words).to_have_text(words.split())
    expect(console.button("Undo the correction")).to_be_disabled()
    keyboard.type("q")
    keyboard.press("Escape")
    console.button("Redo the correction").click()
    keyboard.type(",\n")
    expect(console.words).to_have_text(["a,", "b", "two", "three"])


def test_search_finds_phrases_across_utterances_whatever_their_case(console, sample):
    texts = ["The Café, closed.", *["filler " * 35 + "end"] * 250, "See the", "cafe"]
    console.fake_stream(utterance(text, 15 * i) for i, text in enumerate(texts))
    console.open().transcribe(sample.path)
    field = console.page.get_by_role("searchbox")
    field.fill("the cafe")
    expect(console.find(".match")).to_have_text(["The", "Café,", "the", "cafe"])
    field.press("Enter")
    expect(console.find("output")).to_have_text("2 of 2")
    expect(console.find(".current").last).to_be_in_viewport()
    console.button("Correct the word").click()
    console.page.keyboard.type("a\n")
    expect(console.find("output")).to_have_text("1 of 1")
