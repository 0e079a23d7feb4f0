import pytest
import soundfile

from tests.e2e.server.harness import MODEL, Server
from tests.e2e.server.language import CHAT
from tests.fixtures import models
from tests.support.folders import folder_in


@pytest.fixture(scope="session")
def serve(parley, model_dir):
    """Starts a server of the real model with more flags. Use it in a `with`."""
    return lambda *flags: Server(parley, "--model", f"{MODEL}={model_dir}", *flags)


@pytest.fixture(scope="session")
def shared_server(serve):
    with serve("--exit-timeout-secs", 1, "--vosk-port", 0, "--wyoming-port", 0) as running:
        yield running


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.close_clients()


@pytest.fixture(scope="session")
def speech(sample):
    """The sample recording's 16-bit samples."""
    return soundfile.read(sample.path, dtype="int16")[0]


@pytest.fixture(scope="session")
def reference(shared_server, speech, sample):
    """The response to the sample recording in one piece."""
    response = shared_server.infer(speech)
    assert response.text == sample.text
    return response


@pytest.fixture(scope="session")
def built_models():
    return folder_in("PARLEY_TEST_MODELS")


@pytest.fixture(scope="session")
def fixture_program(parley):
    """`parley serve`, with the back ends that the example models need."""
    return parley.path.with_name("parley_fixture_server")


@pytest.fixture(scope="session")
def example_repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    models.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def serve_examples(fixture_program, example_repository):
    """Starts a server of the example models with more flags. Use it in a `with`."""
    return lambda *flags: Server(fixture_program, "--model-repository", example_repository, *flags)


@pytest.fixture(scope="session")
def shared_examples(serve_examples):
    with serve_examples("--allow-client-shm", "--exit-timeout-secs", 1) as running:
        yield running


@pytest.fixture
def examples(shared_examples):
    yield shared_examples
    shared_examples.close_clients()


@pytest.fixture(scope="session")
def chat_dir():
    """The folder of SmolLM2-135M-Instruct."""
    return folder_in("PARLEY_TEST_LLM")


@pytest.fixture(scope="session")
def vision_dir():
    """The folder of SmolVLM-256M-Instruct."""
    return folder_in("PARLEY_TEST_VLM")


@pytest.fixture(scope="session")
def shared_chat_server(serve, chat_dir):
    """Both kinds of model, on one thread."""
    with serve(
        "--model", f"{CHAT}={chat_dir}", "--threads", 1, "--exit-timeout-secs", 0
    ) as running:
        yield running


@pytest.fixture
def chat_server(shared_chat_server):
    yield shared_chat_server
    shared_chat_server.close_clients()


@pytest.fixture(scope="session")
def two_speech_models(serve, whisper_dir):
    """The Kaldi model, and Whisper as `tiny`."""
    with serve("--model", f"tiny={whisper_dir}", "--exit-timeout-secs", 1) as running:
        yield running


@pytest.fixture(scope="session")
def encoder_dir():
    """The folder of all-MiniLM-L6-v2."""
    return folder_in("PARLEY_TEST_ENCODER")
