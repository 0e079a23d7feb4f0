"""Clients that use the same sequence id."""

import contextlib
import select
import socket
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from tests.e2e.conftest import ROOT
from tests.e2e.server import callers, rest
from tests.e2e.server.harness import MODEL, PATIENCE, RATE, new_token, silence
from tests.e2e.server.language import CHAT, ENDLESS, Reply, Session
from tests.e2e.server.wire import dial, read_to_end


def refused(cause):
    return pytest.raises(InferenceServerException, match=cause)


@pytest.mark.parametrize("kind", callers.KINDS)
def test_each_client_gets_its_own_words(server, speech, kind):
    callers.check_apart(server, kind, speech)


def test_copies_of_the_example_with_one_id_get_their_own_words(server, sample):
    script = (ROOT / "examples/triton_stream.py").read_text()
    assert "sequence_id=sequence" in script
    command = [sys.executable, "-c", script.replace("sequence_id=sequence", "sequence_id=1")]
    copies = [
        subprocess.Popen([*command, server.address, MODEL, sample.path], stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    said = [copy.communicate(timeout=PATIENCE)[0].decode() for copy in copies]
    assert said[0] == said[1] and said[0].splitlines()[-1] == sample.text


SUMMING = """
import sys, numpy, tritonclient.grpc, tritonclient.http
triton = getattr(tritonclient, sys.argv[1])
with triton.InferenceServerClient(sys.argv[2]) as client:
    for step, line in enumerate(sys.stdin):
        given = triton.InferInput("INPUT", [1, 1], "INT32")
        given.set_data_from_numpy(numpy.array([[int(line)]], numpy.int32))
        flags = {"sequence_id": "0", "sequence_start": step == 0, "sequence_end": step == 1}
        print(client.infer(sys.argv[3], [given], **flags).as_numpy("OUTPUT").item(), flush=True)
"""
SUMS = "simple_string_dyna_sequence"  # an END gives the sum of the inputs and the id


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_unary_clients_in_separate_processes_keep_their_own_state(examples, protocol):
    address = examples.address if protocol == "grpc" else examples.http_address
    command = [sys.executable, "-c", SUMMING, protocol, address, SUMS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def add(process, value):
        print(value, file=process.stdin, flush=True)
        return int(process.stdout.readline())

    with subprocess.Popen(command, **pipes) as ann, subprocess.Popen(command, **pipes) as bob:
        assert [add(ann, 1), add(bob, 100), add(ann, 2), add(bob, 200)] == [1, 100, 3, 300]


@pytest.mark.parametrize("header", ["parley-client", "x-forwarded-for"])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_header_keeps_unary_clients_on_one_connection_apart(examples, protocol, header):
    library = triton if protocol == "grpc" else rest.triton
    ann, bob = "2001:db8::aaaa:aaaa", "2001:db8::bbbb:bbbb"

    def add(who, value, **flags):
        given = library.InferInput("INPUT", [1, 1], "INT32")
        given.set_data_from_numpy(np.array([[value]], np.int32))
        result = client.infer(SUMS, [given], sequence_id="0", headers={header: who}, **flags)
        return result.as_numpy("OUTPUT").item()

    address = examples.address if protocol == "grpc" else examples.http_address
    with library.InferenceServerClient(address) as client:
        add(ann, 1, sequence_start=True)
        add(bob, 100, sequence_start=True)
        assert (add(ann, 2, sequence_end=True), add(bob, 200, sequence_end=True)) == (3, 300)


def test_calls_on_a_connection_each_need_a_token(examples):
    def add(headers, value, **flags):
        given = {"name": "INPUT", "datatype": "INT32", "shape": [1, 1], "data": [value]}
        body = {"inputs": [given], "parameters": {"sequence_id": "0", **flags}}
        return rest.Answer(examples, f"/v2/models/{SUMS}/infer", body, headers)

    ann, bob = new_token(), new_token()
    for headers, value in ((ann, 1), (bob, 100), ({}, 7)):
        assert add(headers, value, sequence_start=True).status == 200
    assert "parley-client" in add({}, 8, sequence_end=True).error()
    for headers, value, total in ((ann, 2, 3), (bob, 200, 300)):
        assert add(headers, value, sequence_end=True).json["outputs"][0]["data"] == [total]


def call(client, op, sequence, start=False, **parameters):
    parameters["op"] = op
    result = client.infer(
        CHAT, [], sequence_id=sequence, sequence_start=start, parameters=parameters
    )
    return Reply(result).result


def test_a_stranger_cannot_read_copy_or_cancel_a_chat(chat_server):
    ann, bob = Session(chat_server), Session(chat_server)
    bob.id = ann.id
    step = ann.ask("The code word is plum.", op="prefill").result["step"]
    assert bob.step() < step
    bob.ask(op="cancel", end=True)
    for op in ("status", "cancel", "decode"):
        with refused("is not open"):
            bob.ask(op=op)
    with refused("NOT_FOUND.*parley-client"):
        Session(chat_server, op="clone", **{"from": ann.id}).ask()
    with triton.InferenceServerClient(
        chat_server.address, channel_args=callers.OWN_CONNECTION
    ) as stranger:
        for op in ("status", "cancel"):
            with refused("is not open"):
                call(stranger, op, ann.id)
        with refused("NOT_FOUND"):
            call(stranger, "clone", 2, start=True, **{"from": ann.id})
    assert ann.step() == step


def test_a_client_reaches_its_streams_chat_with_unary_calls(chat_server):
    session = Session(chat_server)
    step = session.ask("Hello.").result["step"]
    assert call(session.client, "status", session.id)["step"] == step
    assert call(session.client, "clone", 2, start=True, **{"from": session.id})["step"] == step
    session.send("Tell a story.", ENDLESS, {"stream": True})
    session.next()
    assert call(session.client, "cancel", session.id)["step"] == step
    with refused("CANCELLED"):
        session.until_final()

    other = Session(chat_server)
    other.id = session.id
    other.step()
    with refused("more than one.*parley-client"):
        call(session.client, "status", session.id)


class Relay:
    """Passes on one connection at a time, always from the same address and port."""

    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self._target, self._source = (host, int(port)), ("127.0.0.1", 0)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE)
        self.address = self.http_address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def serve_one(self):
        with self._listener.accept()[0] as near, socket.socket() as far:
            far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            far.bind(self._source)
            far.connect(self._target)
            self._source = far.getsockname()
            with contextlib.suppress(ConnectionError):
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        break
                    (far if source is near else near).sendall(data)

    def close(self):
        self._listener.close()


@pytest.fixture
def own_server(serve):
    """For a test that leaves a sequence which nobody can end."""
    with serve("--exit-timeout-secs", 0) as server:
        yield server


@pytest.mark.parametrize("kind", ["unary", "rest"])
def test_a_later_connection_from_the_same_port_is_a_stranger(own_server, kind):
    target = own_server.http_address if kind == "rest" else own_server.address
    with contextlib.closing(Relay(target)) as relay:

        def once(**flags):
            thread = threading.Thread(target=relay.serve_one)
            thread.start()
            try:
                with callers.connect(relay, kind) as send:
                    send(silence(0.1), **flags)
            finally:
                thread.join()

        once(start=True)
        with refused("is not open.*parley-client"):
            once()


def test_a_token_carries_a_sequence_across_connections_and_protocols(server, speech, sample):
    token = new_token()
    server.stream(headers=token).ask(speech[:RATE], start=True)
    with callers.connect(server, "rest") as send:
        send(speech[RATE : 2 * RATE], headers=token)
        with refused("is not open"):
            send(silence(0.1), headers=new_token())
        with refused("parley-client has 2 characters"):
            send(silence(0.1), headers={"parley-client": "me"})
    with callers.connect(server, "unary") as send:
        assert send(speech[2 * RATE :], end=True, headers=token) == sample.text


def test_an_idle_connection_stays_open_for_its_sequence(serve):
    with serve("--http-timeout-secs", 0.5) as server, callers.connect(server, "rest") as send:
        send(silence(0.1), start=True)
        for _ in range(2):
            with dial(server.http_address) as idle:
                assert read_to_end(idle) == b""
        assert send(silence(0.1), end=True) == ""
