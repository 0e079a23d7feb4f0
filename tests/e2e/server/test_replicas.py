"""Real replicas behind HAProxy: balancing, a rolling restart, and replicas that die."""

import contextlib
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from tests.e2e.server import callers
from tests.e2e.server.harness import MODEL, PATIENCE, RATE, Stream, new_token, pieces, silence
from tests.e2e.server.language import CHAT
from tests.e2e.server.replicas import Cluster, Driver
from tests.e2e.server.test_openai_realtime import only, pcm, session_of
from tests.e2e.server.wire import fetch, wait_until


@pytest.fixture(scope="module")
def shared_cluster(serve, chat_dir, tmp_path_factory):
    flags = ["--model", f"{CHAT}={chat_dir}", "--threads", 1]
    flags += ["--drain-delay-secs", 2, "--exit-timeout-secs", 10 * PATIENCE]
    cluster = Cluster(functools.partial(serve, *flags), tmp_path_factory.mktemp("proxy"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(shared_cluster):
    for index, replica in enumerate(shared_cluster.replicas):
        if replica.process.poll() is not None:
            shared_cluster.restart(index)
    wait_until(lambda: shared_cluster.loads() == [0, 0, 0])
    return shared_cluster


@pytest.fixture
def drive(parley, cluster, tmp_path):
    drivers = []

    def start(kind):
        program = parley.path.with_name("replica_driver")
        drivers.append(Driver(program, cluster.address, kind, tmp_path))
        return drivers[-1]

    yield start
    for driver in drivers:
        with driver.process:
            driver.process.kill()


@contextlib.contextmanager
def stock_stream(cluster):
    client = triton.InferenceServerClient(cluster.address)
    try:
        yield Stream(client, MODEL, None)
    finally:
        client.stop_stream(cancel_requests=True)
        client.close()


def test_a_new_stream_goes_to_the_replica_with_the_fewest(cluster):
    def begin(stack, sequence):
        stack.enter_context(stock_stream(cluster)).ask(silence(0.1), sequence, start=True)

    with contextlib.ExitStack() as lasting:
        begin(lasting, 1)
        # Taking turns would come back to the first replica.
        for sequence in (2, 3, 4):
            with contextlib.ExitStack() as brief:
                begin(brief, sequence)
                assert sorted(cluster.loads()) == [0, 1, 1]
            wait_until(lambda: sum(cluster.loads()) == 1)


def test_a_rest_sequence_with_the_headers_stays_together(cluster):
    headers = new_token() | {"parley-sequence": "5"}
    for step in range(6):
        body = {
            "inputs": [{"name": "WAV_DATA", "datatype": "FP32", "shape": [1, 1], "data": [0]}],
            "outputs": [{"name": "TEXT"}],
            "parameters": {
                "sequence_id": 5,
                "sequence_start": step == 0,
                "sequence_end": step == 5,
            },
        }
        path = f"/v2/models/{MODEL}/infer"
        answer = fetch(cluster.http_address, path, "POST", json.dumps(body), **headers)
        assert answer.status == 200, answer.body


@pytest.mark.parametrize("kind", callers.KINDS)
def test_clients_with_one_id_stay_apart_behind_the_proxy(cluster, speech, kind):
    """More clients than replicas, so that some share one, and the proxy's connection to it."""
    callers.check_apart(cluster, kind, speech, count=4, through_proxy=True)


def test_a_client_cannot_choose_the_proxys_name_for_its_connection(cluster):
    headers = {"parley-connection": "the same for both", "parley-sequence": "1"}
    with callers.connect(cluster, "rest") as ann, callers.connect(cluster, "rest") as bob:
        ann(silence(0.1), start=True, headers=headers)
        with pytest.raises(InferenceServerException, match="is not open"):
            bob(silence(0.1), headers=headers)
        ann(silence(0.1), end=True, headers=headers)


@contextlib.contextmanager
def new_streams_all_the_time(cluster):
    done = threading.Event()

    def call():
        while not done.wait(0.05):
            with stock_stream(cluster) as stream:
                stream.ask(silence(0.1), 2, start=True)
                stream.ask(silence(0.1), 2, end=True)
            calls.append(stream)

    calls = []
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(call)
        try:
            yield
        finally:
            done.set()
        calling.result()
    assert calls


def test_a_rolling_restart_loses_no_stream(cluster, drive, speech, sample):
    """None of these clients reconnects."""
    head, tail = speech[:RATE], speech[RATE:]

    def begin(index, stack):
        """Gives that replica a stream, a WebSocket and a sequence of unary calls."""
        streams, sockets, unary = [], [], []
        while cluster.loads()[index] < 1:
            streams.append(stack.enter_context(stock_stream(cluster)))
            streams[-1].ask(head, 10 + len(streams), start=True)
        while cluster.loads()[index] < 2:
            sockets.append(socket := stack.enter_context(session_of(cluster, proxy=None)))
            socket.update(turn_detection=None)
            socket.until("updated")
            socket.append(pcm(head))
        while cluster.loads()[index] < 3:
            unary.append(drive("unary"))
            unary[-1].hear(head)
        return streams, sockets, unary

    for index, replica in enumerate(list(cluster.replicas)):
        wait_until(lambda: cluster.loads() == [0, 0, 0])
        with contextlib.ExitStack() as stack:
            streams, sockets, unary = begin(index, stack)
            with new_streams_all_the_time(cluster):
                replica.process.terminate()
                replica.wait_for_log("stopping; waiting .* for 3 open")
                for sequence, stream in enumerate(streams, 11):
                    assert stream.ask(tail, sequence, end=True).text == sample.text
                for socket in sockets:
                    socket.append(pcm(tail))
                    assert only(socket.commit(), "completed")[0]["transcript"] == sample.text
                for driver in unary:
                    driver.hear(tail)
                    driver.hear(None)
                    assert driver.text == sample.text
                stack.close()
                cluster.restart(index)
        assert replica.process.returncode == 0 and "cutting off" not in replica.log


@pytest.mark.parametrize("kind", ["whole", "segments"])
def test_killing_replicas_loses_no_words(cluster, drive, speech, sample, kind):
    audio = np.concatenate([speech, silence(2)] * 3)
    chunks = pieces(audio, RATE // 5)
    # In the middle of the second and the third reading.
    deaths = {
        round((len(audio) * reading / 3 + len(speech) / 2) / (RATE // 5)) for reading in (1, 2)
    }
    calm, hit = drive(kind), drive(kind)
    for chunk in [*chunks, None]:
        calm.hear(chunk)
    for at, chunk in enumerate([*chunks, None]):
        if at in deaths:
            cluster.kill_the_busy_one()
        hit.hear(chunk)
    assert calm.close() == 0 and hit.close() >= 2
    assert hit.text == calm.text == " ".join([sample.text] * 3)
    assert [result["segment"] for result in hit.finals] == list(range(len(hit.finals)))
    times = [
        [word["start"] for result in each.finals for word in result["words"]]
        for each in (hit, calm)
    ]
    assert times[0] == pytest.approx(times[1], abs=0.15)


@pytest.mark.parametrize("kind", ["session", "plain"])
def test_a_session_is_rebuilt_on_another_replica(cluster, drive, kind):
    def converse(accident):
        driver = drive(kind)
        for line in ("generate My name is Ada.", "checkpoint named", "mute Say nothing."):
            driver.ask(line)
        accident()
        said = [driver.ask("generate What is my name?")["candidates"]]
        said.append(driver.ask("rewind named")["step"])
        said.append(driver.ask("score Is it Ada?")["targets"])
        return said, driver.close()

    calm, attempts = converse(lambda: None)
    assert attempts == 0
    hit, attempts = converse(cluster.kill_the_busy_one)
    assert attempts > 0 and hit == calm


def test_a_clone_goes_to_the_replica_of_its_original(drive):
    driver = drive("fragile")
    step = driver.ask("generate Hello.")["step"]
    assert [driver.ask("clone")["step"] for _ in range(3)] == [step] * 3
    driver.close()
