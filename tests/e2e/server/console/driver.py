"""Drives the console in a real Chromium."""

import base64
import json
import os
import re
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.e2e.server.harness import PATIENCE

VOICE = "assistant"
SPEAKING = "speaker"
VISION = "eyes"
NETWORK_FAULT = "net::ERR_|WebSocket connection to"
COMPLETIONS = "**/v1/chat/completions"
MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
VIEWS = ("transcribe", "chat", "talk", "server")

# No setting of the console makes an answer endless, so this adds one to its requests.
ENDLESS = """
const stringify = JSON.stringify;
JSON.stringify = (value) => {
  if (value?.sampling_parameters) value.sampling_parameters.ignore_eos = true;
  if (value?.messages && value.stream) value.ignore_eos = true;
  return stringify(value);
};
"""

expect.set_options(timeout=PATIENCE * 1000)


def launch(playwright, microphone):
    """`microphone` is a WAV file, which it hears over and over."""
    names = ("chromium", "chromium-browser", "google-chrome")
    wanted = [os.environ["PARLEY_CHROMIUM"]] if os.environ.get("PARLEY_CHROMIUM") else names
    found = next(filter(None, map(shutil.which, wanted)), None)
    assert found, (
        f"found no {' or '.join(wanted)}; install it (apt-get install chromium), "
        "or name a Chromium in PARLEY_CHROMIUM"
    )
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--deny-permission-prompts",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    return playwright.chromium.launch(executable_path=found, args=flags)


class Console:
    """One tab. It notes all errors, and all requests to other origins."""

    def __init__(self, browser, url, **options):
        self.url = url
        self.context = browser.new_context(**{"permissions": ["microphone"]} | options)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.page = page = self.context.new_page()
        self.faults = []
        self._expected = []
        page.on("pageerror", lambda error: self.faults.append(error.stack or str(error)))
        page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        page.on("request", lambda request: self._check_origin(request.url))
        page.on("websocket", lambda socket: self._check_origin(socket.url))

    def _check_origin(self, url):
        is_local = url.startswith(("data:", "blob:"))
        if not is_local and urlsplit(url).netloc != urlsplit(self.url).netloc:
            self.faults.append(f"a request to {url}")

    def expect_fault(self, pattern):
        """The browser itself logs each failed request."""
        self._expected.append(pattern)

    def close(self):
        self.context.close()
        unexpected = [f for f in self.faults if not any(re.search(p, f) for p in self._expected)]
        assert not unexpected, unexpected

    def open(self, view="transcribe"):
        self.page.goto(f"{self.url}#{view}")
        return self

    def find(self, selector):
        """Within the view in sight."""
        return self.page.locator("section:not([hidden])").locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    @property
    def alert(self):
        return self.find("[role=alert]")

    @property
    def status(self):
        return self.find(".status[role=status]")

    @property
    def words(self):
        return self.find(".word")

    def choose_model(self, name):
        self.find(".model select").select_option(label=name)

    def choose_file(self, button, file):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(file)

    def transcribe(self, file):
        self.choose_file("Choose a file", file)
        name = file["name"] if isinstance(file, dict) else file.name
        expect(self.status).to_contain_text(f"{name} ·")

    def give_file(self, how, target, name, data, kind=""):
        """`how` is "drop" or "paste"."""
        script = """(target, [how, name, data, type]) => {
            const files = new DataTransfer();
            const bytes = Uint8Array.from(atob(data), (sign) => sign.charCodeAt(0));
            files.items.add(new File([bytes], name, {type}));
            const init = {bubbles: true, cancelable: true};
            target.dispatchEvent(how === "drop"
                ? new DragEvent(how, {...init, dataTransfer: files})
                : new ClipboardEvent(how, {...init, clipboardData: files}));
        }"""
        expect(self.find(target)).to_be_visible()
        self.find(target).evaluate(script, [how, name, base64.b64encode(data).decode(), kind])

    def set(self, **fields):
        if self.find(".options details").get_attribute("open") is None:
            self.find(".options summary").click()
        for name, value in fields.items():
            field = self.find(f"[name={name}]")
            if isinstance(value, bool):
                field.set_checked(value)
            elif name == "language":
                field.select_option(label=value)
            else:
                field.fill(str(value))

    def word(self, text):
        return self.words.filter(has_text=re.compile(f"^{re.escape(text)}$")).first

    def correct(self, old, new):
        self.word(old).dblclick()
        self.page.keyboard.type(new)
        self.page.keyboard.press("Enter")

    def open_saved(self, title):
        self.button("Saved").click()
        self.page.locator("#saved-dialog li .quiet").filter(has_text=title).first.click()
        expect(self.page.get_by_role("dialog")).to_be_hidden()

    def say(self, text):
        self.find("#prompt").fill(text)
        self.find("#prompt").press("Enter")

    def download(self, name):
        with self.page.expect_download() as download:
            self.button(f"Download {name}").click()
        return download.value.suggested_filename, download.value.path().read_text()

    def fake_stream(self, results, seconds=60, ends=True):
        """Stands in for a model that gives these results to a file, or as a stream opens.

        Gives the list that takes each socket, with the `texts` that it has received.
        """
        results, sockets = list(results), []

        def serve(socket):
            unsent = list(results)
            socket.texts = []
            sockets.append(socket)

            def answer(message):
                reply = {"answered": True}
                is_end = message == '{"op":"end"}'
                if isinstance(message, str):
                    socket.texts.append(json.loads(message))
                if message == '{"op":"sound"}':
                    sound = base64.b64encode(bytes(2 * 3000 * seconds)).decode()
                    reply |= {"audio_output": sound, "sample_rate": 3000}
                    reply |= {"duration": seconds, "channels": 2}
                while unsent and (is_end or socket.url.endswith("stream")):
                    result = {"answered": False, "result": unsent.pop(0)}
                    result["channel"] = result["result"].get("channel", 0)
                    socket.send(json.dumps(result))
                if ends or not is_end:
                    socket.send(json.dumps(reply))
                if ends and is_end:
                    socket.close(code=1000)

            socket.on_message(answer)

        self.page.route_web_socket(re.compile("/parley/(stream|file)$"), serve)
        return sockets

    def fake_answer(self, text, reasoning=""):
        delta = {"content": text, "reasoning_content": reasoning}
        body = f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\ndata: [DONE]\n\n"
        self.page.route(COMPLETIONS, lambda route: route.fulfill(body=body))

    def assert_fits_the_width(self):
        excess = "box => box.scrollWidth - box.clientWidth"
        for box in self.page.locator("html, header, main, .conversation, #transcript").all():
            assert box.evaluate(excess) <= 0


def as_file(name, data):
    return {"name": name, "mimeType": "", "buffer": data}


def events(*pairs):
    """A voice model's results."""
    return [{"event": event, "text": text} for event, text in pairs]


def utterance(text, start=0.0, confidence=1.0, final=True):
    """A speech model's RESULT, with 0.4 s for each word."""
    words = [
        {"word": word, "start": start + 0.4 * i, "end": start + 0.4 * (i + 1)}
        | {"confidence": confidence, "settled": final}
        for i, word in enumerate(text.split(" "))
    ]
    times = {"start": start, "end": words[-1]["end"]}
    return {"final": final, "text": text, "words": words, "warnings": []} | times
