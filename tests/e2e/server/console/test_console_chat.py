"""The console's Chat view."""

import base64
import json
import random
import re

from playwright.sync_api import expect

from tests.e2e.conftest import ROOT
from tests.e2e.server.console.driver import COMPLETIONS, ENDLESS, MARKUP, VISION, as_file
from tests.e2e.server.language import CHAT, QUESTION
from tests.support.recordings import ffmpeg

IMAGE = ROOT / "tests/media/images/turned-1.jpg"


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
    assert body_of(console, lambda: console.say("Where?"))["messages"][:-1] == history
    console.button("New").click()
    expect(console.find(".message")).to_have_count(0)
    expect(console.find("#prompt")).to_be_focused()


def test_stop_keeps_what_was_written_and_ends_the_work(console):
    console.page.add_init_script(ENDLESS)
    console.open("chat").choose_model(CHAT)

    def escape_from_anywhere():
        console.page.get_by_role("link", name="Chat").press("Escape")

    stops = [console.button("Stop").click, escape_from_anywhere]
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
    console.give_file("drop", ".conversation", "notes", b"notes", "image/png")
    expect(console.alert).to_contain_text("notes cannot be read as a picture")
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
    expect(console.alert).to_have_text("This message is too long for the model. Shorten it.")
    expect(console.find("#prompt")).to_have_value(("long " * 1000).strip())
    expect(console.find(".message")).to_have_count(0)


def test_markup_in_a_chat_stays_text_even_if_the_answer_breaks_off(console):
    event = json.dumps({"choices": [{"delta": {"content": MARKUP}}]})
    console.page.route(COMPLETIONS, lambda route: route.fulfill(body=f"data: {event}\n\n"))
    console.open("chat").say(MARKUP)
    expect(console.alert).to_contain_text("connection to the server was lost")
    expect(console.find(".bubble")).to_have_text([MARKUP, MARKUP])
    expect(console.find(".assistant small")).to_have_text("Broken off")


def test_a_large_picture_is_scaled_down_and_a_text_model_goes_on_without_it(console):
    noise = "color=s=4096x1024,noise=alls=100"
    large = ffmpeg("-f", "lavfi", "-i", noise, "-frames:v", "1", "-c:v", "png", "-f", "image2")
    console.open("chat").choose_model(VISION)
    console.set(max_tokens=2)
    console.choose_file("Attach an image", as_file("large.png", large))
    expect(console.find("#attachments img")).to_have_js_property("naturalWidth", 2048)
    console.say("What is it?")
    expect(console.find(".assistant small")).to_contain_text("token")
    console.choose_model(CHAT)
    console.say("And now?")
    expect(console.find(".assistant small").nth(1)).to_contain_text("cannot see the pictures")
    expect(console.find(".user img")).to_have_count(1)
    expect(console.alert).to_be_empty()


def test_a_full_context_leaves_out_the_oldest_turns_and_shows_it(console):
    console.expect_fault("status of 400")
    console.open("chat").choose_model(VISION)
    console.set(max_tokens=2, temperature=0)
    for turn in range(6):
        console.say(f"{turn} " + "long " * 150)
        expect(console.find(".assistant small").nth(turn)).to_contain_text("token")
    expect(console.alert).to_be_empty()
    expect(console.find(".message")).to_have_count(12)
    expect(console.find(".message").first).to_have_class(re.compile("left-out"))
    border = console.find(".left-out + :not(.left-out)")
    assert "no longer reads" in border.evaluate("m => getComputedStyle(m, '::before').content")


ANSWER = f"""## Plan
Use **bold**, *slanted* and `a*b`, but not 2*3*4 or a_snake_case.
{MARKUP} [safe](https://example.test/a) [unsafe](javascript:alert(1)) ![x](https://example.test/x)

3. three
   - nested
4. four

> quoted

| a | b |
|---|---|
| 1 | <i>2</i> |

```html
<script>**x**</script>
```"""


def test_markdown_becomes_nodes_and_is_copied_and_exported(new_console):
    console = new_console(permissions=["clipboard-read", "clipboard-write"])
    console.fake_answer(ANSWER, reasoning="Let me think.")
    console.open("chat").say("**Plan** it")
    for selector, texts in {
        "h3": ["Plan"],
        "strong": ["bold"],
        "em": ["slanted"],
        "code": ["a*b", "<script>**x**</script>"],
        "a": ["safe", "x"],
        "ol[start='3'] > li > p": ["three", "four"],
        "ol ul li": ["nested"],
        "blockquote": ["quoted"],
        "td": ["1", "<i>2</i>"],
        "img, script, b, i": [],
    }.items():
        expect(answers(console).locator(selector)).to_have_text(texts)
    expect(answers(console)).to_contain_text(MARKUP)
    expect(console.find(".user .bubble")).to_have_text("**Plan** it")
    expect(console.page.get_by_text("Let me think.")).to_be_hidden()
    console.find(".assistant summary").click()
    expect(console.page.get_by_text("Let me think.")).to_be_visible()

    for button, text in [("Copy the code", "<script>**x**</script>"), ("Copy the answer", ANSWER)]:
        console.button(button).click()
        assert console.page.evaluate("navigator.clipboard.readText()") == text
    exported = f"## You\n\n**Plan** it\n\n## Model\n\n{ANSWER}\n"
    assert console.download("the conversation") == ("Chat.md", exported)


def test_no_markdown_loses_a_letter_or_throws(console):
    choose = random.Random(5)
    signs = ["*", "**", "_", "`", "```", "~~", "#", "> ", "- ", "|", "|-|", "[", "]", "\\", "  "]
    signs += ["\n", "\n", " ", "a", "b", "é", "<u>"]
    texts = ["".join(choose.choices(signs, k=choose.randint(1, 60))) for _ in range(2000)]
    texts += [sign * 20_000 + "a" for sign in signs]
    script = """async (texts) => {
        const {markdown} = await import("./console/markdown.js");
        return texts.map((text) => {
            const nodes = markdown(text);
            for (const button of nodes.querySelectorAll("button")) button.remove();
            return nodes.textContent;
        });
    }"""
    for text, shown in zip(texts, console.open().page.evaluate(script, texts), strict=True):
        assert re.sub("[^abéu]", "", shown) == re.sub("[^abéu]", "", text), text
