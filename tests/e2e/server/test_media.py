"""Images and audio in sessions, through the stock Triton client and `parley chat`."""

import csv
import functools
import re

import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.conftest import ROOT
from tests.e2e.server.harness import Server
from tests.e2e.server.language import BRIEF, CHAT, Session, complete
from tests.support.mock_hub import MockHub, Storage

TINY = ROOT / "tests/llm/references/media"
IMAGES = ROOT / "tests/media/images"
FIRST, SECOND = (IMAGES / name for name in ("turned-1.jpg", "turned-3.jpg"))
BRIEFLY = ("--temperature", 0, "--max-tokens", 8)


@pytest.fixture(scope="module")
def shared_media_server(parley):
    models = ["--model", f"{CHAT}={TINY}/tiny-vision", "--model", f"ears={TINY}/tiny-audio"]
    limits = ["--max-image-pixels", 1000, "--max-audio-seconds", 9]
    with Server(parley, *models, *limits, "--threads", 2, "--exit-timeout-secs", 0) as running:
        yield running


@pytest.fixture
def media_server(shared_media_server):
    yield shared_media_server
    shared_media_server.close_clients()


def images(*paths):
    return {"image": [path.read_bytes() for path in paths]}


def test_smolvlm_names_the_subjects_of_pictures(parley, vision_dir, data_dir):
    subjects = {
        "astronaut.png": "astronaut|space ?suit",
        "camera.png": r"\bman\b.*(camera|tripod)|photographer",
        "chelsea.png": r"\bcat\b",
        "page.png": "text|page|document",
    }
    with Server(parley, "--model", f"{CHAT}={vision_dir}") as server:
        for name, subject in subjects.items():
            session = Session(server)
            reply = session.ask(
                "What is in this picture?",
                {"temperature": 0, "max_tokens": 30},
                images(data_dir / "images" / name),
            )
            named = [each for each in subjects.values() if re.search(each, reply.text.lower())]
            assert named == [subject], reply.text
        # The answer's tokens are kept, but for the last, which was never computed.
        follow_up = session.ask("Why?", {"max_tokens": 1})
        assert follow_up.result["cached_tokens"] >= reply.result["step"] - 1
        server.close_clients()


def test_images_go_where_their_markers_are(media_server):
    def score(text, *paths):
        targets = {"targets": ["yes"]}
        reply = complete(media_server, text, None, {"op": "score"}, **targets | images(*paths))
        return reply.outputs["scores"].item()

    unmarked = score("Same?", FIRST, SECOND)
    assert score("<image><image>Same?", FIRST, SECOND) == unmarked
    assert score("<image>Same?<image>", FIRST, SECOND) != unmarked
    assert score("Same?", SECOND, FIRST) != unmarked


def test_a_session_reports_its_encoder_and_rewinds_past_an_image(media_server):
    session = Session(media_server)
    session.ask("Look: ", op="prefill")
    session.ask(op="checkpoint", label="before")
    first = session.ask("Well?", more=images(IMAGES / "alpha.webp"))
    assert first.result["encoded_media"] == 1
    assert 0 < first.result["timings"]["encoder_ms"] < first.result["timings"]["first_token_ms"]
    session.ask(op="rewind", label="before")
    again = session.ask("Well?", more=images(IMAGES / "alpha.webp"))
    assert (again.text, again.result["encoded_media"]) == (first.text, 0)
    assert again.result["cached_tokens"] == first.result["prompt_tokens"]


def test_bad_media_leave_the_session_as_it_was(media_server, sample):
    session = Session(media_server)
    step = session.ask("Hi", more=images(FIRST)).result["step"]
    for cause, text, more in [
        ("markers in the text is 1, but that of the files is 0", "<image>", {}),
        ("markers in the text is 1, but that of the files is 2", "<image>", images(FIRST, SECOND)),
        ("markers in the text is 2, but that of the files is 1", "<image><image>", images(FIRST)),
        ("image 1: it is no PNG, JPEG or WebP", "Hi", images(sample.path)),
        ("image 2: it has 700 by 450 pixels.*1000", "Hi", images(FIRST, IMAGES / "large.png")),
        ("image 1: it cannot be decoded", "Hi", {"image": [FIRST.read_bytes()[:-60]]}),
        ("leave out the audio", "Hi", {"audio": [sample.path.read_bytes()]}),
    ]:
        with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{cause}"):
            session.ask(text, more=more)
    assert session.step() == step


def test_a_clip_gives_25_tokens_a_second_in_every_format(media_server, data_dir):
    with (data_dir / "formats/manifest.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    assert rows
    for row in rows:
        clip = (data_dir / "formats" / row["file"]).read_bytes()
        ask = functools.partial(complete, media_server, None, BRIEF, model="ears", audio=[clip])
        seconds = int(row["frames"]) / int(row["rate"])
        if 0.03 <= seconds <= 9:
            tokens = ask().result["prompt_tokens"] - 2  # the markers
            assert tokens == pytest.approx(25 * seconds, abs=2), row
        else:
            with pytest.raises(InferenceServerException, match="9 s" if seconds > 9 else "short"):
                ask()


def test_chat_is_the_same_with_its_own_model_and_a_servers(parley, media_server, sample):
    for name, folder, question in [
        (CHAT, "tiny-vision", ["--image", FIRST, "--image", SECOND, "Is <image> like <image>?"]),
        ("ears", "tiny-audio", ["--audio", sample.path, "Who says <audio>?"]),
    ]:
        local = ["chat", *BRIEFLY, "--model", TINY / folder]
        remote = ["chat", *BRIEFLY, "--server", media_server.address, "--model", name]
        answer = parley(*local, *question).stdout
        assert answer.strip() and parley(*remote, *question).stdout == answer
        for command in local, remote:
            assert "markers" in parley(*command, question[-1], status=1).stderr
    lines = b"What is it?\n/stats\n"
    piped = ["chat", *BRIEFLY, "--model", TINY / "tiny-audio", "--audio", sample.path]
    assert "Media: 1 encoded" in parley(*piped, stdin=lines).stderr
    assert "limit of 7 s" in parley(*piped, "--max-audio-seconds", 7, "Hi", status=1).stderr


def test_a_draft_model_changes_no_answer_about_an_image(parley):
    chat = ["chat", *BRIEFLY, "--model", TINY / "tiny-vision", "--image", FIRST, "What is it?"]
    plain = parley(*chat, "--speculation", "off").stdout
    drafting = ["--speculation", "draft", "--draft-model", TINY / "tiny-vision"]
    assert plain.strip() and parley(*chat, *drafting).stdout == plain


def test_a_model_from_the_hub_comes_with_its_processor(parley, tmp_path):
    question = [*BRIEFLY, "--image", FIRST, "What is it?"]
    files = {file.name: file.read_bytes() for file in (TINY / "tiny-vision").iterdir()}
    with Storage() as storage, MockHub(storage) as hub:
        hub.publish("acme/eyes", files)
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "no_proxy": "127.0.0.1"}
        fetched = parley("chat", "--model", "acme/eyes", *question, env=env).stdout
    assert fetched == parley("chat", "--model", TINY / "tiny-vision", *question).stdout
