"""No click, key, error or reload of the console discards a text without a way back."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.e2e.server.console.driver import (
    ENDLESS,
    NETWORK_FAULT,
    as_file,
    events,
    utterance,
)
from tests.e2e.server.harness import PATIENCE
from tests.e2e.server.language import CHAT

STORED = """async () => {
    const {read} = await import("./console/store.js");
    return JSON.stringify([await read("bodies"), (await read("media")).length]);
}"""
NO_ANSWERS = """() => {
    window.fetch = (_, {signal}) => new Promise((_, reject) => (signal.onabort = reject));
}"""


def transcribed(console, sample, ends=True):
    console.fake_stream([utterance("precious words")], seconds=5, ends=ends)
    console.open().choose_file("Choose a file", sample.path)
    expect(console.words).to_have_count(2)
    console.correct("words", "corrections")
    return ["precious", "corrections"]


def transcribing(console, sample):
    return transcribed(console, sample, ends=False)


def recording(console, _):
    console.fake_stream([utterance("precious"), utterance("unsettled", 1, final=False)], ends=False)
    console.open().button("Record").click()
    expect(console.words).to_have_count(2)
    return ["precious", "unsettled"]


def chatted(console, _):
    console.fake_answer("precious")
    console.open("chat").say("question")
    expect(console.button("Copy the answer")).to_be_visible()
    console.find("#prompt").fill("drafted")
    return ["question", "precious", "drafted"]


def chatting(console, sample):
    texts = chatted(console, sample)
    console.page.evaluate(NO_ANSWERS)
    console.button("Send").click()
    console.find("#prompt").fill("another")
    return [*texts, "another"]


def talking(console, _):
    console.fake_stream(events(("heard", "question"), ("answer", "precious"), ("partial", "more")))
    console.open("talk").button("Start").click()
    expect(console.find(".bubble")).to_have_count(3)
    return ["question", "precious", "more"]


def talked(console, sample):
    texts = talking(console, sample)
    console.button("Stop").click()
    expect(console.button("Start")).to_be_enabled()
    return texts


def listing(console, sample):
    texts = chatted(console, sample)
    console.button("Saved").click()
    expect(console.page.get_by_role("dialog")).to_be_visible()
    return texts


STATES = [transcribed, transcribing, recording, chatted, chatting, talking, talked, listing]


@pytest.mark.parametrize("state", STATES)
def test_no_double_click_and_no_reload_loses_a_text(new_console, sample, state):
    def buttons(console):
        within = "dialog[open]" if state is listing else "main"
        return console.page.locator(f"{within} button:visible")

    def enter():
        console = new_console()
        console.page.on("filechooser", lambda _: None)
        return console, state(console, sample)

    console, _ = enter()
    enabled = [i for i, button in enumerate(buttons(console).all()) if button.is_enabled()]
    assert enabled
    console.page.close()
    for index in enabled:
        console, texts = enter()
        label = buttons(console).nth(index).evaluate("button => button.outerHTML")
        buttons(console).nth(index).dblclick(delay=60)
        console.page.reload()
        stored = console.page.evaluate(STORED)
        assert all(f'"{text}' in stored or f'{text}"' in stored for text in texts), label
        console.page.close()


def test_no_button_turns_into_its_opposite(console):
    console.page.add_init_script(ENDLESS)
    console.open("chat").choose_model(CHAT)
    console.find("#prompt").fill("Tell a story.")
    console.button("Send").dblclick(delay=60)
    expect(console.find(".writing .bubble")).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    console.find("#prompt").fill("a draft")
    console.button("Stop").dblclick(delay=60)
    expect(console.find(".assistant small")).to_have_text("Stopped")
    expect(console.find("#prompt")).to_have_value("a draft")

    console.open().button("Record").dblclick(delay=60)
    expect(console.words.first).to_be_visible()
    console.button("Stop").dblclick(delay=60)
    expect(console.status).to_have_text(re.compile(r"^Recording · 0:\d\d ·"))
    expect(console.find(".word.open")).to_have_count(0)


def test_space_after_a_file_does_not_open_the_microphone(console, sample):
    console.open().transcribe(sample.path)
    console.page.keyboard.press("Space")
    expect(console.button("Record")).not_to_be_focused()
    expect(console.button("Stop")).to_be_disabled()
    expect(console.words).to_have_text(sample.text.split())


def test_a_bad_file_or_an_outage_leaves_the_transcript_and_its_text_can_be_saved(
    new_console, serve, sample
):
    with serve("--exit-timeout-secs", 0) as server:
        console = new_console(server).open()
        console.expect_fault(f"{NETWORK_FAULT}|status of 503")
        console.transcribe(sample.path)
        console.choose_file("Choose a file", as_file("notes.txt", b"no sound" * 100))
        expect(console.alert).to_contain_text("notes.txt")
    console.choose_file("Choose a file", sample.path)
    expect(console.alert).to_contain_text("cannot be reached")
    expect(console.status).to_contain_text("sample.flac ·")
    assert console.download("text")[1].split() == sample.text.split()
    console.button("Download SRT").click()
    expect(console.alert).to_contain_text("Text needs no server")


def test_unsettled_words_can_be_corrected_and_saved_after_a_lost_connection(console):
    sockets = console.fake_stream([utterance("last words", final=False)])
    console.open().button("Record").click()
    expect(console.words).to_have_count(2)
    sockets[0].close(code=1011)
    expect(console.alert).to_contain_text("was lost")
    console.correct("last", "Last")
    assert console.download("text")[1] == "Last words\n"
    assert "Last words" in console.download("SRT")[1]


def test_earlier_transcripts_are_opened_with_their_sound_and_deleted(console, sample):
    data = sample.path.read_bytes()
    console.open().transcribe(as_file("first.flac", data))
    console.word("train").dblclick()
    console.page.keyboard.type("tram")
    console.page.reload()
    expect(console.word("tram")).to_be_visible()
    console.transcribe(as_file("second.flac", data))
    console.open_saved("first.flac")
    expect(console.word("tram")).to_be_visible()
    expect(console.find("audio")).to_have_js_property("readyState", 4)

    console.page.on("dialog", lambda question: question.accept())
    console.button("Saved").click()
    console.button("Delete first.flac").click()
    expect(console.words).to_have_count(0)
    console.open_saved("second.flac")
    expect(console.word("train")).to_be_visible()
    console.button("Saved").click()
    console.button("Delete all").click()
    expect(console.page.get_by_role("dialog")).to_be_hidden()
    console.page.reload()
    assert console.page.evaluate(STORED) == "[[],0]"


def test_new_and_undo_leave_the_whole_chat_under_saved(console, sample):
    chatted(console, sample)
    for button in ("New", "Undo"):
        console.button(button).click()
        expect(console.find(".message")).to_have_count(0)
        console.page.reload()
        expect(console.find("#prompt")).to_have_value(re.compile("drafted$"))
        console.open_saved("question · 2 messages")
        expect(console.find(".bubble")).to_have_text(["question", "precious"])


def test_two_tabs_do_not_overwrite_each_other(console, sample):
    chatted(console, sample)
    other = console.context.new_page()
    other.goto(f"{console.url}#chat")
    expect(other.locator("#prompt")).to_have_value("drafted")
    deadline = time.monotonic() + PATIENCE
    other.locator("#prompt").fill("second tab")
    while "second tab" not in (stored := other.evaluate(STORED)) or "drafted" not in stored:
        assert time.monotonic() < deadline, stored
    for page, draft in [(other, "second tab"), (console.page, "drafted")]:
        page.reload()
        expect(page.locator("#prompt")).to_have_value(draft)


def test_a_reload_before_the_first_token_puts_the_question_back(console, sample):
    chatting(console, sample)
    console.page.reload()
    expect(console.find("#prompt")).to_have_value("drafted\nanother")
    expect(console.find(".bubble")).to_have_text(["question", "precious"])


def test_a_browser_that_cannot_keep_work_says_so_and_the_page_still_has_it(console, sample):
    console.page.add_init_script("IDBFactory.prototype.open = () => { throw new Error(); }")
    chatted(console, sample)
    expect(console.page.locator("#storage-trouble")).to_contain_text("cannot keep")
    console.button("New").click()
    console.open_saved("question · 2 messages")
    expect(console.find(".bubble")).to_have_text(["question", "precious"])
