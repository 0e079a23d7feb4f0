"""The console's Transcribe view."""

import io
import itertools
import random
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.e2e.server.console.driver import MARKUP, as_file, utterance
from tests.e2e.server.harness import RATE
from tests.support import recordings, sounds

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
    console.button("Correct the word").focus()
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
        console.choose_file("Choose a file", as_file(MARKUP, data))
        expect(console.alert).to_contain_text(re.compile(f"^{re.escape(MARKUP)}.*{cause}"))
    console.transcribe(sample.path)
    expect(console.alert).to_be_empty()


def test_markup_stays_text_and_confidence_shows(console, sample):
    texts = [MARKUP, "<i>so</i> --> {\\an8}", "maybe"]
    console.fake_stream(
        utterance(text, 3 * i, confidence)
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
    console.fake_stream((utterance(text, 18 * i) for i, text in enumerate(texts)), seconds=1)
    console.open().transcribe(sample.path)
    expect(console.find("time").last).to_contain_text("1:59:")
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


def wav_of(samples):
    wav = io.BytesIO()
    soundfile.write(wav, samples, RATE, format="WAV", subtype="PCM_16")
    return wav.getvalue()


def test_a_stop_and_the_progress_go_by_the_words_and_not_by_what_was_read(console, sample):
    ahead = utterance("one two", 29) | {"end": 55}
    console.fake_stream([ahead, ahead | {"final": False, "words": [], "text": ""}], ends=False)
    console.open().choose_file("Choose a file", sample.path)
    expect(console.words).to_have_count(2)
    assert console.find("progress").evaluate("bar => bar.value") == pytest.approx(0.5, abs=0.01)
    console.button("Stop").click()
    expect(console.status).to_have_text("sample.flac · stopped at 0:29 · 2 words")


def test_a_stop_names_the_channel_that_was_reached(console, sample):
    results = [utterance("one", 50) | {"channel": 1}, utterance("two", 5) | {"channel": 2}]
    console.fake_stream(results, ends=False)
    console.open().set(channels=True)
    console.choose_file("Choose a file", sample.path)
    expect(console.words).to_have_count(2)
    console.button("Stop").click()
    expect(console.status).to_contain_text("stopped at 0:05 in channel 2 of 2")


def test_a_truncated_wav_is_marked_where_it_ends(console, speech):
    console.open().transcribe(as_file("cut.wav", wav_of(speech)[: 2 * 3 * RATE + 44]))
    expect(console.find("#warnings")).to_contain_text(re.compile("^cut.wav: it is truncated"))
    mark = console.find(".mark").bounding_box()
    assert mark["x"] + mark["width"] == pytest.approx(
        console.find(".tick").nth(3).bounding_box()["x"], abs=2
    )


def test_speech_without_words_is_marked_and_can_be_heard(console, sample):
    missed = {"missed": [{"start": 2, "end": 2.5}], "warnings": ["no words were recognized in"]}
    console.fake_stream([utterance("one") | missed])
    console.open().transcribe(sample.path)
    start, end = played_by(console, console.find(".mark").click)
    assert (start, end) == pytest.approx((2, 2.5), abs=0.2)
    expect(console.find("#warnings")).to_have_text(re.compile("^No words .* 0:02$"))


def test_short_words_are_whole_on_the_timeline(console, sample):
    quick = utterance("it was in the middle of a thing")
    for i, word in enumerate(quick["words"]):
        word.update(start=0.08 * i, end=0.08 * (i + 1))
    console.fake_stream([quick])
    console.open().transcribe(sample.path)
    expect(console.find(".block")).to_have_count(8)
    blocks = console.find(".block").all()
    assert all(block.evaluate("box => box.scrollWidth <= box.clientWidth") for block in blocks)
    for first, second in itertools.combinations([block.bounding_box() for block in blocks], 2):
        assert first["y"] != second["y"] or first["x"] + first["width"] <= second["x"] + 0.5


def test_the_language_is_detected_or_chosen_and_speech_is_translated(console):
    german = sounds.ROOT / "tests/speech/whisper/german.flac"
    console.open().set(names="")
    expect(console.find("[name=translate]")).to_be_hidden()
    console.choose_model("whisper")
    console.transcribe(german)
    expect(console.status).to_contain_text(re.compile("· German$"))
    expect(console.find("#transcript")).to_contain_text("Morgen", ignore_case=True)
    console.set(language="German", translate=True)
    console.transcribe(as_file("again.flac", german.read_bytes()))
    expect(console.find("#transcript")).to_contain_text("morning", ignore_case=True)


def test_settings_go_to_the_model_and_survive_a_reload(console, sample):
    sockets = console.fake_stream([utterance("one")])
    console.open().choose_model("whisper")
    console.set(language="French", translate=True, names="Zentrix, Anna Kowalski", channels=True)
    console.open("chat").set(system="Be brief.", temperature=0.5)
    console.page.reload()
    expect(console.find("[name=system]")).to_have_value("Be brief.")
    expect(console.find("[name=temperature]")).to_have_value("0.5")
    console.open().transcribe(sample.path)
    parameters = {"segments": True, "language": "fr", "task": "translate"}
    parameters |= {"keywords": ["Zentrix", "Anna Kowalski"], "separate_channels": True}
    assert sockets[0].texts[0] == {"model": "whisper", "parameters": parameters}


def test_channels_are_kept_apart_in_the_order_of_time(console):
    (train, first), (ticket, second) = sounds.TRAIN, sounds.TICKET
    call = np.zeros((12 * RATE, 2))
    call[: len(train), 1] = call[9 * RATE :, 1][: len(train)] = train
    call[3 * RATE :, 0][: len(ticket)] = ticket
    console.open().set(channels=True, names="station")
    console.transcribe(as_file("call.wav", wav_of(call)))
    expect(console.find(".utterance b")).to_have_text(["2", "1", "2"])
    assert console.download("text")[1] == f"[2] {first}\n[1] {second}\n[2] {first}\n"


def test_a_file_beyond_a_requests_size_is_taken_and_one_beyond_an_uploads_is_named(
    new_console, serve
):
    noise = ("-f", "lavfi", "-i", "color=d=3:s=320x240,noise=alls=100:allf=t")
    video = recordings.ffmpeg(
        *noise, *recordings.SPOKEN, "-c:v", "mjpeg", "-q:v", "1", "-c:a", "flac", "-f", "matroska"
    )
    assert 2 << 20 < len(video) < 20 << 20
    flags = ["--max-request-bytes", 1 << 20, "--max-upload-mb", 20, "--exit-timeout-secs", 0]
    with serve(*flags) as server:
        console = new_console(server).open()
        console.transcribe(as_file("film.mkv", video))
        expect(console.words).to_have_text(recordings.SENTENCE.split())
        console.choose_file("Choose a file", as_file("epic.mkv", video.ljust(21 << 20)))
        expect(console.alert).to_have_text(
            "epic.mkv: it is larger than the 20 MB that this server takes; split it."
        )
        console.page.close()
