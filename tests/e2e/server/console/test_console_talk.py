"""The console's Talk view."""

import re

from playwright.sync_api import expect

from tests.e2e.server.console.driver import ENDLESS, MARKUP, SPEAKING, events

# Notes what the page asks of the microphone, and the sound that it plays.
WATCH_SOUND = """
window.sound = {seconds: 0, peak: 0};
const {start} = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (when) {
  if (this.context.state === "running") sound.seconds += this.buffer.duration;
  sound.peak = Math.max(sound.peak, ...this.buffer.getChannelData(0));
  start.call(this, when);
};
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wishes) => {
  const stream = await ask(wishes);
  sound.cancelsEcho = stream.getTracks()[0].getSettings().echoCancellation;
  return stream;
};
"""


def bubbles(console):
    return console.find(".bubble")


def test_a_turn_is_answered_in_writing_with_its_delay(console):
    console.open("talk").set(max_tokens=3, temperature=0)
    expect(console.find("#mute-hint")).to_be_visible()
    console.button("Start").click()
    question = console.find(".user:not(.unsettled)").filter(has_text=re.compile("morning|train"))
    expect(question.first).to_be_visible()
    note = re.compile(r"3 tokens · delay [\d.]+ m?s")
    expect(console.find(".assistant small").filter(has_text=note).first).to_be_visible()
    console.button("Stop").click()
    expect(console.button("Start")).to_be_enabled()
    expect(console.alert).to_be_empty()


def test_an_answer_is_spoken_and_speech_interrupts_it(console):
    console.page.add_init_script(ENDLESS + WATCH_SOUND)
    console.open("talk").choose_model(SPEAKING)
    console.button("Start").click()
    cut = console.find(".assistant.cut").first
    expect(cut.locator("small")).to_have_text(re.compile("Interrupted.* · delay .*s"))
    expect(console.find(".assistant.cut + .user").first).to_be_visible()
    sound = console.page.evaluate("sound")
    assert sound["cancelsEcho"] and sound["seconds"] > 0.1 and 0.05 < sound["peak"] <= 1
    console.button("Stop").dblclick()
    expect(console.button("Start")).to_be_enabled()
    expect(cut).to_be_visible()


def test_a_pause_within_a_turn_leaves_one_message_and_markup_stays_text(console):
    pause = [("heard", "so"), ("interrupted", ""), ("partial", "so then")]
    console.fake_stream(events(*pause, ("heard", MARKUP), ("answer", MARKUP)))
    console.open("talk").button("Start").click()
    expect(bubbles(console)).to_have_text([MARKUP, MARKUP])
    expect(console.status).to_have_text("Answering…")


def test_an_interruption_before_the_first_token_keeps_the_question(console):
    sockets = console.fake_stream(events(("heard", "my question")))
    console.open("talk").button("Start").click()
    expect(console.button("Interrupt")).to_be_enabled()
    console.button("Interrupt").press("Space")
    sockets[0].send('{"answered": false, "result": {"event": "interrupted", "text": ""}}')
    expect(console.find(".user small")).to_have_text("Not answered")
    expect(bubbles(console)).to_have_text(["my question"])
    # The focus has not jumped to Stop.
    console.page.keyboard.press("Space")
    expect(console.status).to_have_text("Listening…")
    assert sockets[0].texts[1:] == [{"op": "cancel"}]


def test_escape_stops_an_answer_from_anywhere(console):
    sockets = console.fake_stream(events(("heard", "hello"), ("answer", "Well")))
    console.open("talk").button("Start").click()
    expect(console.status).to_have_text("Answering…")
    console.open("server").page.keyboard.press("Escape")
    console.open("talk").button("End my turn").click()
    console.button("Stop").click()
    expect(console.button("Start")).to_be_enabled()
    assert [text["op"] for text in sockets[0].texts[1:]] == ["cancel", "finalize", "end"]


def test_a_new_start_goes_on_with_the_turns_that_the_model_still_reads(console):
    results = []
    for dropped, number in enumerate(["one", "two"]):
        results += events(("heard", number), ("answer", number.upper()), ("done", number.upper()))
        results[-1] |= {"output_tokens": 1, "dropped_turns": dropped}
    sockets = console.fake_stream(results)
    console.open("talk").button("Start").click()
    expect(console.find(".left-out .bubble")).to_have_text(["one", "ONE"])
    console.button("Stop").click()
    expect(console.button("Start")).to_be_enabled()
    console.page.reload()
    expect(bubbles(console)).to_have_count(4)
    console.button("Start").click()
    expect(bubbles(console)).to_have_text(["one", "ONE", "two", "TWO"] * 2)
    assert sockets[1].texts[0]["messages"] == [
        {"role": "user", "content": "two"},
        {"role": "assistant", "content": "TWO"},
    ]
