import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright

from tests.e2e.conftest import ROOT
from tests.e2e.server.console.driver import SPEAKING, VISION, VOICE, Console, launch
from tests.e2e.server.harness import MODEL, RATE, silence
from tests.e2e.server.language import CHAT


@pytest.fixture(scope="session")
def console_server(serve, chat_dir, voice_file, whisper_dir):
    """A model of each kind."""
    flags = ["--model", f"{CHAT}={chat_dir}", "--voice", f"{VOICE}={MODEL},{CHAT}"]
    flags += ["--model", f"{VISION}={ROOT}/tests/llm/references/media/tiny-vision"]
    flags += ["--voice", f"{SPEAKING}={MODEL},{CHAT},{voice_file}"]
    flags += ["--model", f"whisper={whisper_dir}", "--default-speech-model", MODEL]
    with serve(*flags, "--threads", 1, "--exit-timeout-secs", 0) as running:
        yield running


@pytest.fixture(scope="session")
def microphone(tmp_path_factory, speech):
    """The sample's first words, and a pause that ends them."""
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    samples = np.concatenate([silence(0.5), speech[: 2 * RATE], silence(1.5)])
    soundfile.write(path, samples.astype("int16"), RATE)
    return path


# While Playwright runs, so does its event loop, and no other test could start one.
@pytest.fixture(scope="module")
def browser(microphone):
    with sync_playwright() as playwright:
        running = launch(playwright, microphone)
        yield running
        running.close()


@pytest.fixture
def new_console(browser, console_server):
    """Gives a tab that has yet to open a view. Its faults fail the test."""
    tabs = []

    def make(server=console_server, url=None, **options):
        tabs.append(Console(browser, url or f"http://{server.http_address}/", **options))
        return tabs[-1]

    yield make
    for tab in tabs:
        tab.close()


@pytest.fixture
def console(new_console):
    return new_console()
