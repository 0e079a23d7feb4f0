"""The console's Transcribe view."""

import io
import itertools
import random
import re

import pytest
import soundfile
from playwright.sync_api import expect

from tests.e2e.server.console.driver import MARKUP, utterance
from tests.e2e.server.harness import RATE

# Resolves to the seconds from which and to which the recording is played next.
WATCH_PLAYER = """audio => { window.played = new Promise((resolve) => {
    audio.addEventListener("pause", () => {
        const last = audio.played.length - 1;
        resolve([audio.played.start(last), audio.currentTime]);
    }, {once: true});
}); }"""


def played_by(console, action):
    console.find("audio").evaluate(WATCH_PLAYER)
    action()
    return console.page.evaluate("window.played")


def cues_of(subtitles):
    """Each one's start, end and lines."""
    stamp = r"(\d\d):(\d\d):(\d\d)[,.](\d{3})"
    cues = []
    for *parts, text in re.findall(rf"^{stamp} --> {stamp}\n(.+?)\n\n", subtitles, re.M | re.S):
        start, end = (
            int(h) * 3600 + int(m) * 60 + int(s) + int(ms) / 1000
            for h, m, s, ms in (parts[:4], parts[4:])
        )
        cues.append((start, end, text.split("\n")))
    return cues


def test_words_from_the_microphone_settle_and_can_be_heard(console):
    console.open().page.evaluate("""() => {
        window.styles = new Set();
        new MutationObserver(() => {
            for (const word of document.querySelectorAll(".word.unsettled")) {
                styles.add(getComputedStyle(word).fontStyle);
            }
        }).observe(document.body, {subtree: true, childList: true, attributes: true});
    }""")
    console.button("Record").click()
    word = console.find(".word:not(.open)").filter(has_text=re.compile("morning|train")).first
    expect(word).to_have_css("font-style", "normal")
    assert console.page.evaluate("[...styles]") == ["italic"]
    console.button("Stop").click()
    expect(console.status).to_contain_text(re.compile(r"Recording · 0:\d\d · \d+ words"))
    expect(console.find(".word.open")).to_have_count(0)
    expect(console.find("meter")).to_be_hidden()
    start, end = played_by(console, word.click)
    block = console.find(".block").filter(has_text=word.text_content())
    left = "part => part.offsetLeft"
    spoken_at = block.first.evaluate(left) / console.find(".tick").nth(1).evaluate(left)
    assert start == pytest.approx(spoken_at, abs=0.1) and end > start + 0.1
    name, text = console.download("text")
    assert name == "Recording.txt" and text.split() == console.words.all_text_contents()


def test_a_file_gives_its_words_a_timeline_and_subtitles(console, sample, reference):
    console.open().transcribe(sample.path)
    words = reference.result["words"]
    expect(console.words).to_have_text(sample.text.split())
    expect(console.status).to_have_text(re.compile(rf"sample.flac · 0:\d\d · {len(words)} words"))

    station = next(word for word in words if word["word"] == "station")
    block = console.find(".block").filter(has_text="station")
    start, end = played_by(console, block.click)
    assert start == pytest.approx(station["start"], abs=0.1)
    assert station["end"] <= end < words[-1]["end"]

    for label, name, head in [("SRT", "sample.srt", "1\n"), ("VTT", "sample.vtt", "WEBVTT\n\n")]:
        saved_as, text = console.download(label)
        assert saved_as == name and text.startswith(head)
        cues = cues_of(text)
        assert " ".join(line for _, _, lines in cues for line in lines) == sample.text
        assert cues[0][0] == pytest.approx(words[0]["start"], abs=0.05)


def test_a_dropped_wav_file_is_used_by_keyboard(console, speech, sample, reference):
    wav = io.BytesIO()
    soundfile.write(wav, speech, RATE, format="WAV")
    console.open().give_file("drop", "#transcript-card", "call.wav", wav.getvalue())
    expect(console.status).to_contain_text("call.wav ·")
    expect(console.words).to_have_text(sample.text.split())

    keyboard = console.page.keyboard
    console.button("Choose a file").focus()
    for key, index in [("Tab", 0), ("End", -1), ("Home", 0), ("ArrowRight", 1), ("ArrowRight", 2)]:
        keyboard.press(key)
        expect(console.words.nth(index)).to_be_focused()
    start, _ = played_by(console, lambda: keyboard.press("Enter"))
    assert start == pytest.approx(reference.result["words"][2]["start"], abs=0.1)
    keyboard.press("Tab")
    expect(console.button("Download SRT")).to_be_focused()


def test_bad_files_are_named_and_the_next_one_works(console, sample):
    console.open()
    for data, cause in [(b"not audio at all" * 100, "audio"), (b"", "is empty")]:
        console.choose_file("Choose a file", {"name": MARKUP, "mimeType": "", "buffer": data})
        expect(console.alert).to_contain_text(re.compile(f"^{re.escape(MARKUP)}.*{cause}"))
    console.transcribe(sample.path)
    expect(console.alert).to_be_empty()


def test_markup_stays_text_and_confidence_shows(console, sample):
    texts = [MARKUP, "<i>so</i> --> {\\an8}", "maybe"]
    console.fake_stream(
        utterance(text, 2 * i, confidence)
        for i, (text, confidence) in enumerate(zip(texts, [0.99, 0.7, 0.3], strict=True))
    )
    console.open().transcribe(sample.path)
    expect(console.find(".utterance p")).to_have_text(texts)
    expect(console.find(".block")).to_have_text(" ".join(texts).split())
    shades = "blocks => blocks.map(block => getComputedStyle(block).backgroundColor)"
    assert len(set(console.find(".block").evaluate_all(shades))) == 3
    assert [lines for _, _, lines in cues_of(console.download("SRT")[1])] == [
        ["‹img src=x onerror=alert(1)›‹b›&amp;"],
        ["‹i›so‹/i› --› (∖an8)"],
        ["maybe"],
    ]
    parsed = """text => text.split("\\n\\n").slice(1, -1).map(
        cue => new VTTCue(0, 1, cue.split("\\n")[1]).getCueAsHTML().textContent)"""
    assert console.page.evaluate(parsed, console.download("VTT")[1]) == texts


def test_two_hours_stay_usable(console, sample):
    choose = random.Random(7)
    texts = [
        " ".join("x" * choose.randint(1, 12) for _ in range(choose.randint(1, 40)))
        for _ in range(400)
    ]
    texts[-1] += " finally"
    console.fake_stream(utterance(text, 18 * i) for i, text in enumerate(texts))
    console.open().transcribe(sample.path)
    expect(console.status).to_contain_text("1:59:")
    console.words.first.focus()
    console.page.keyboard.press("End")
    expect(console.words.last).to_be_in_viewport()
    expect(console.find(".block").last).to_have_text("finally")
    assert console.find("#timeline *").count() < 200

    cues = cues_of(console.download("SRT")[1])
    lines = [line for _, _, lines in cues for line in lines]
    assert " ".join(lines) == " ".join(texts) and max(map(len, lines)) <= 42
    assert all(0 < end - start <= 7 and len(lines) <= 2 for start, end, lines in cues)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(cues))
