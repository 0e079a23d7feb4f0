"""A served model answers to the source that it was given as."""

import contextlib
import json
import urllib.request

import pytest
import tritonclient.http

from tests.e2e.server.harness import Server
from tests.e2e.server.language import BRIEF, complete
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.openai_text.chatting import TINY, ask
from tests.support.mock_hub import MockHub, Storage

NAME = "acme/tiny-chat"


@pytest.fixture(scope="module")
def named_server(parley, model_dir, tmp_path_factory):
    files = {path.name: path.read_bytes() for path in (TINY / "tiny-audio").iterdir()}
    with Storage() as storage, MockHub(storage) as hub, pytest.MonkeyPatch.context() as patch:
        hub.publish(NAME, files)
        patch.setenv("HF_ENDPOINT", hub.url + "/")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("huggingface")))
        patch.setenv("no_proxy", "127.0.0.1")
        with Server(parley, "--model", f"chat={NAME}@main", "--model", f"ears={model_dir}") as up:
            yield up


@pytest.mark.parametrize("name", [NAME, NAME + "@main"])
def test_a_hub_name_works_on_every_protocol(named_server, name):
    with client_of(named_server) as client:
        assert ask(client, model=name).model == client.models.retrieve(name).id == "chat"
        assert [model.id for model in client.models.list()] == ["chat", "ears"]
    with urllib.request.urlopen(f"http://{named_server.http_address}/v1/models/{name}") as reply:
        assert json.load(reply)["id"] == "chat"
    assert complete(named_server, "Hi", BRIEF, model=name).text.startswith("Hi")
    with contextlib.closing(
        tritonclient.http.InferenceServerClient(named_server.http_address)
    ) as rest:
        assert rest.is_model_ready(name)
        assert rest.get_model_metadata(name, "1")["name"] == "chat"
        assert not rest.is_model_ready("other/tiny-chat")


def test_so_does_a_speech_models_folder(named_server, model_dir, sample, speech):
    with client_of(named_server) as client:
        heard = client.audio.transcriptions.create(model=str(model_dir), file=sample.path)
    assert heard.text == named_server.infer(speech, str(model_dir)).text == sample.text
