"""The choice of a speech model by language. The English model stands in under other names."""

import contextlib
import json

import openai
import pytest
import soundfile
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from wyoming.asr import Transcribe, Transcript
from wyoming.error import Error
from wyoming.info import Describe, Info

from tests.e2e.server.harness import MODEL, PATIENCE, Server, silence
from tests.e2e.server.openai_audio import GERMAN, wav
from tests.e2e.server.openai_client import client_of
from tests.e2e.server.rest import Metrics
from tests.e2e.server.test_vosk import EOF, ask, config
from tests.e2e.server.test_wyoming import spoken, talk
from tests.e2e.server.wire import vosk_socket

AUDIO = silence(0.1)
PORTS = ["--vosk-port", 0, "--wyoming-port", 0]


class Refused(Exception):
    pass


def renamed(model, folder):
    """A copy of links, so that only the new name tells anything."""
    for file in filter(lambda path: path.is_file(), model.glob("**/*")):
        link = folder / file.relative_to(model)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder


def by_wyoming(server, language):
    """As Home Assistant asks."""
    (reply,) = talk(server, [Transcribe(language=language), *spoken(AUDIO.tobytes())])
    if Error.is_type(reply.type):
        raise Refused(Error.from_event(reply).text)


def by_vosk(server, language, path="/"):
    with vosk_socket(server, path) as socket:
        try:
            socket.send(config(language=language))
            ask(socket, EOF)
        except ConnectionClosed as closed:
            raise Refused(closed.rcvd.reason) from None


def by_vosk_url(server, language):
    by_vosk(server, None, f"/?language={language}")


def by_upload(server, language, **more):
    with client_of(server) as client:
        try:
            client.audio.transcriptions.create(
                model="whisper-1", file=wav(AUDIO), language=language, **more
            )
        except openai.BadRequestError as error:
            assert error.param == ("language" if language else "languages")
            raise Refused(error.message) from None


def by_realtime(server, language):
    with client_of(server) as client, client.realtime.connect(model="gpt-4o-transcribe") as socket:
        socket.recv()
        settings = {"input": {"transcription": {"language": language}}}
        socket.session.update(session={"type": "transcription", "audio": settings})
        event = socket.recv()
    if event.type == "error":
        assert event.error.param == "session.audio.input.transcription.language"
        raise Refused(event.error.message)


def by_stream(server, language):
    with connect(f"ws://{server.http_address}/parley/stream", proxy=None) as socket:
        socket.send(json.dumps({"parameters": {"language": language}}))
        reply = json.loads(socket.recv(PATIENCE))
    if "error" in reply:
        raise Refused(reply["error"])


PROTOCOLS = [by_wyoming, by_vosk, by_vosk_url, by_upload, by_realtime, by_stream]


@contextlib.contextmanager
def only_used(server, *models):
    def requests():
        families = Metrics(server).families
        (family,) = [each for each in families if each.name == "nv_inference_request_success"]
        return {each.labels["model"]: each.value for each in family.samples}

    before = requests()
    yield
    assert {name for name, count in requests().items() if count > before[name]} == set(models)


@pytest.fixture(scope="module")
def folders(model_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("languages")
    names = {"german": "vosk-model-small-de-0.15", "indian": "vosk-model-en-in-0.5", "any": "mine"}
    return {name: f"{name}={renamed(model_dir, root / folder)}" for name, folder in names.items()}


@pytest.fixture(scope="module")
def known(serve, folders):
    with serve("--model", folders["german"], "--model", folders["indian"], *PORTS) as running:
        yield running


@pytest.mark.parametrize("send", PROTOCOLS)
def test_every_protocol_goes_by_the_language(known, send):
    for language, model in [
        *((tag, "german") for tag in ("de", "de-DE", "de_AT", "DE")),
        *((tag, MODEL) for tag in ("en", "en-US", "en-AU", "auto")),
        ("en_in", "indian"),
    ]:
        with only_used(known, model):
            send(known, language)
    with only_used(known), pytest.raises(Refused, match=r"pt-BR.* use de, en, en-IN, en-US"):
        send(known, "pt-BR")


def test_candidates_count_too(known):
    with only_used(known, "german"):
        by_upload(known, "", languages=["fr", "de"])
    with pytest.raises(Refused, match="fr, it"):
        by_upload(known, "", languages=["fr", "it"])


def test_a_later_config_changes_the_language(known):
    with only_used(known, MODEL, "german"), vosk_socket(known) as socket:
        ask(socket, AUDIO.tobytes())
        socket.send(config(language="de"))
        ask(socket, EOF)


def test_a_named_model_refuses_what_it_lacks(known, parley, transcribe, sample):
    assert known.infer(AUDIO, "german", parameters={"language": "de-CH"}).text == ""
    for parameters in [{"language": "de"}, {"languages": '["de", "fr"]'}]:
        with pytest.raises(InferenceServerException, match="use one of en, en-US"):
            known.infer(AUDIO, parameters=parameters)
    remote = ["transcribe", "--server", known.address, "--model", "german", sample.path]
    assert "use one of de" in parley(*remote, "--language", "en", status=1).stderr
    assert "use one of en" in transcribe(sample.path, "--language", "de", status=1).stderr


def test_an_unknown_language_is_not_lacking_and_the_default_comes_first(serve, folders):
    flags = ["--model", folders["any"], "--model", folders["indian"], *PORTS]
    with serve(*flags, "--default-speech-model", "indian") as server:
        for language, model in [("en", "indian"), ("de", "any"), ("", "indian")]:
            with only_used(server, model):
                by_wyoming(server, language)
        assert "model any does not tell its language" in server.log


def test_whisper_takes_what_no_live_model_has(serve, folders, whisper_dir):
    flags = ["--model", folders["any"], "--model", f"whisper={whisper_dir}", *PORTS]
    with serve(*flags, "--wyoming-language", "fr") as server:
        samples, rate = soundfile.read(GERMAN, dtype="int16")
        with only_used(server, "whisper"):
            (reply,) = talk(server, [Transcribe(language="de"), *spoken(samples.tobytes(), rate)])
        assert Transcript.from_event(reply).language == "de"
        for send, language, model in [
            (by_wyoming, "en", MODEL),
            (by_upload, "en", "whisper"),
            (by_wyoming, "fr", "any"),
            (by_vosk, "nb-NO", "whisper"),
        ]:
            with only_used(server, model):
                send(server, language)


def test_the_first_pass_decides_among_models_with_a_second(serve, folders, whisper_dir):
    with serve("--model", folders["german"], "--second-pass", whisper_dir, *PORTS) as server:
        for language, model in [("de", "german"), ("en", MODEL), ("ja", MODEL)]:
            with only_used(server, model):
                by_wyoming(server, language)


def test_wyoming_announces_what_the_names_tell(parley, built_models, tmp_path):
    names = {
        "vosk-model-small-cn-0.22": ["zh"],
        "vosk-model-vn-0.4": ["vi"],
        "vosk-model-small-kz-0.42": ["kk"],
        "vosk-model-small-ua-0.1": ["uk"],
        "vosk-model-small-uk-v3-nano": ["uk"],
        "vosk-model-br-0.8": ["br"],
        "vosk-model-pt-fb-v0.1.1-20220516_2113": ["pt", "pt-BR"],
        "vosk-model-tl-ph-generic-0.6": ["tl", "tl-PH"],
        "vosk-model-en-us-0.22-lgraph (1)": ["en", "en-US"],
        "vosk-model-my-own": ["xx"],
        "de": ["xx"],
    }
    small, flags = built_models / "tdnn", []
    for i, name in enumerate(names):
        flags += ["--model", f"m{i:02}={renamed(small, tmp_path / name)}/"]
    (tmp_path / "current").symlink_to(tmp_path / "vosk-model-vn-0.4")
    renamed(small, tmp_path / "repository/vosk-model-fr-0.22/1")
    flags += ["--model", f"n={tmp_path}/current", "--model-repository", tmp_path / "repository"]
    with Server(parley, *flags, *PORTS, "--wyoming-language", "xx") as server:
        (program,) = Info.from_event(talk(server, [Describe()])[0]).asr
    assert [model.languages for model in program.models] == [*names.values(), ["vi"], ["fr"]]
