"""--max-load. The limits are so low that no result depends on the machine's speed."""

import pytest
from tritonclient.utils import InferenceServerException
from websockets.exceptions import ConnectionClosed

from tests.e2e.server.harness import PATIENCE, RATE
from tests.e2e.server.wire import open_sequences, vosk_socket, wait_until


@pytest.fixture(scope="module")
def shared_one_seat(serve, whisper_dir):
    flags = ["--model", f"tiny={whisper_dir}", "--vosk-port", 0, "--exit-timeout-secs", 0]
    with serve("--max-load", 1e-6, *flags) as server:
        yield server


@pytest.fixture
def one_seat(shared_one_seat):
    yield shared_one_seat
    shared_one_seat.close_clients()
    wait_until(lambda: open_sequences(shared_one_seat) == 0)


def is_admitted(server, speech, model="english"):
    try:
        return server.stream(model).ask(speech[:100], start=True).final
    except InferenceServerException as error:
        assert "--max-load" in str(error)
        return False


def test_a_fresh_server_refuses_on_every_model_and_protocol(one_seat, speech):
    assert is_admitted(one_seat, speech)
    assert not is_admitted(one_seat, speech)
    assert not is_admitted(one_seat, speech, "tiny")
    with vosk_socket(one_seat) as socket, pytest.raises(ConnectionClosed):
        socket.send(speech[:100].tobytes())
        socket.recv(PATIENCE)
    assert socket.close_code == 1013


def test_a_stream_that_ends_frees_its_seat(one_seat, speech, sample):
    for _ in range(2):
        assert one_seat.stream().recognize(speech, RATE)[-1].text == sample.text
    assert is_admitted(one_seat, speech)


def test_recordings_need_no_seat(one_seat, speech, sample):
    assert is_admitted(one_seat, speech)
    assert one_seat.infer(speech).text == sample.text
    stream = one_seat.stream()
    stream.ask(speech[:100], start=True, parameters={"live": False})
    assert stream.ask(speech[100:], end=True).text == sample.text


def test_each_model_is_timed_as_it_loads(one_seat):
    for model in ["english", "tiny"]:
        assert f"model {model}: room for about 1 live streams" in one_seat.log
