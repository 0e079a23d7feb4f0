"""The console's Chat and Talk views."""

import base64
import json
import re

from playwright.sync_api import expect

from tests.e2e.conftest import ROOT
from tests.e2e.server.console.driver import MARKUP, VISION
from tests.e2e.server.language import CHAT, QUESTION

IMAGE = ROOT / "tests/media/images/turned-1.jpg"
COMPLETIONS = "**/v1/chat/completions"

# No setting of the console makes an answer endless, so this adds one to its requests.
ENDLESS = """
const stringify = JSON.stringify;
JSON.stringify = (value) => {
  if (value?.sampling_parameters) value.sampling_parameters.ignore_eos = true;
  if (value?.messages) value.ignore_eos = true;
  return stringify(value);
};
"""


def body_of(console, action):
    with console.page.expect_request(COMPLETIONS) as request:
        action()
    return request.value.post_data_json


def answers(console):
    return console.find(".assistant .bubble")


def test_a_chat_keeps_its_history_and_undo_takes_a_turn_back(console):
    console.open("chat").choose_model(CHAT)
    expect(console.button("Attach an image")).to_be_disabled()
    console.set(system="Be brief.", temperature=0, max_tokens=12)
    console.say(QUESTION)
    expect(console.find(".assistant small")).to_contain_text("tokens")
    expect(answers(console)).to_contain_text("Paris")
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": answers(console).text_content()},
    ]
    assert body_of(console, lambda: console.say("Why?"))["messages"][:-1] == history
    console.button("Undo").click()
    expect(console.find(".message")).to_have_count(2)
    expect(console.find("#prompt")).to_have_value("Why?")
    expect(console.button("Send")).to_be_visible()
    assert body_of(console, lambda: console.say("Where?"))["messages"][:-1] == history
    console.button("Clear").click()
    expect(console.find(".message")).to_have_count(0)
    expect(console.find("#prompt")).to_be_focused()


def test_stop_keeps_what_was_written_and_ends_the_work(console):
    console.page.add_init_script(ENDLESS)
    console.open("chat").choose_model(CHAT)
    stops = [console.button("Stop").click, lambda: console.page.keyboard.press("Escape")]
    for turn, stop in enumerate(stops):
        console.say("Tell a story.")
        expect(answers(console).nth(turn)).to_contain_text(re.compile(r"\w"))
        stop()
        expect(console.find(".assistant small").nth(turn)).to_have_text("Stopped")
    expect(console.alert).to_be_empty()
    console.page.get_by_role("link", name="Server").click()
    expect(console.find("#totals dd").first).to_have_text(re.compile("^0 of"))


def test_images_are_attached_pasted_and_dropped(console):
    data = IMAGE.read_bytes()
    console.open("chat").choose_model(CHAT)
    console.give_file("paste", "#prompt", "a.jpg", data, "image/jpeg")
    expect(console.alert).to_contain_text("text only")

    console.choose_model(VISION)
    console.set(max_tokens=4, temperature=0)
    chips = console.find("#attachments span")
    console.choose_file("Attach an image", IMAGE)
    expect(chips).to_have_count(1)
    console.give_file("paste", "#prompt", "pasted.jpg", data, "image/jpeg")
    expect(chips).to_have_count(2)
    console.give_file("drop", ".conversation", MARKUP, data, "image/jpeg")
    expect(chips).to_have_text([IMAGE.name, "pasted.jpg", MARKUP])
    for kind, cause in [("image/png", "cannot be read"), ("text/plain", "is not a PNG")]:
        console.give_file("drop", ".conversation", "notes", b"notes", kind)
        expect(console.alert).to_contain_text(f"notes {cause}")
    console.button("Remove pasted.jpg").click()

    url = f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    picture = {"type": "image_url", "image_url": {"url": url}}
    (message,) = body_of(console, lambda: console.say("Same?"))["messages"]
    assert message["content"] == [picture, picture, {"type": "text", "text": "Same?"}]
    expect(console.find(".assistant small")).to_contain_text("token")
    expect(console.find(".user img")).to_have_count(2)
    console.button("Undo").click()
    expect(chips).to_have_text([IMAGE.name, MARKUP])


def test_a_refused_message_goes_back_into_the_field(console):
    console.expect_fault("status of 400")
    console.open("chat").choose_model(VISION)
    console.say("long " * 1000)
    expect(console.alert).to_contain_text("2048")
    expect(console.find("#prompt")).to_have_value(("long " * 1000).strip())
    expect(console.find(".message")).to_have_count(0)


def test_markup_in_a_chat_stays_text_even_if_the_answer_breaks_off(console):
    event = json.dumps({"choices": [{"delta": {"content": MARKUP}}]})
    console.page.route(COMPLETIONS, lambda route: route.fulfill(body=f"data: {event}\n\n"))
    console.open("chat").say(MARKUP)
    expect(console.alert).to_contain_text("connection to the server was lost")
    expect(console.find(".bubble")).to_have_text([MARKUP, MARKUP])
    expect(console.find(".assistant small")).to_have_text("Broken off")


def test_a_spoken_turn_is_answered(console):
    console.open("talk").set(max_tokens=3, temperature=0)
    console.button("Start").click()
    question = console.find(".user:not(.unsettled)").filter(has_text=re.compile("morning|train"))
    expect(question.first).to_be_visible()
    console.button("Stop").click()
    expect(console.button("Start")).to_be_visible()
    expect(console.find(".assistant small").last).to_contain_text("3 tokens")
    expect(answers(console).last).not_to_be_empty()
    expect(console.alert).to_be_empty()


def test_speech_interrupts_an_answer_and_a_second_stop_does_not_wait(console):
    console.page.add_init_script(ENDLESS)
    console.open("talk").button("Start").click()
    cut = console.find(".assistant.cut").first
    expect(cut.locator("small")).to_have_text("Interrupted")
    expect(cut.locator(".bubble")).not_to_be_empty()
    expect(console.find(".assistant.cut + .user").first).to_be_visible()
    expect(console.button("End my turn")).to_be_enabled()
    console.button("Stop").click()
    expect(console.status).to_have_text("Finishing…")
    console.button("Stop").click()
    expect(console.button("Start")).to_be_visible()


def test_a_pause_within_a_turn_leaves_one_message_and_markup_stays_text(console):
    events = [("heard", "so"), ("interrupted", ""), ("partial", "so then"), ("heard", MARKUP)]
    events += [("answer", MARKUP)]
    console.fake_stream({"event": event, "text": text} for event, text in events)
    console.open("talk").button("Start").click()
    expect(console.find(".bubble")).to_have_text([MARKUP, MARKUP])
    expect(console.status).to_have_text("Answering…")
    expect(console.button("Interrupt")).to_be_enabled()
