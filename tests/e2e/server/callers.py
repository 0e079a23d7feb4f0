"""Stock clients that all use the sequence id 1."""

import contextlib

import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.e2e.server import rest
from tests.e2e.server.harness import MODEL, RATE, Stream, inputs

KINDS = ["stream", "unary", "rest"]
# As a client in another process has. Streams go without, and so share one connection.
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]


@contextlib.contextmanager
def connect(server, kind):
    """Gives a function that sends a chunk, and returns the text so far."""
    if kind == "rest":
        client, tensors = rest.connect(server), rest.audio
    else:
        arguments = OWN_CONNECTION if kind == "unary" else None
        client = tritonclient.grpc.InferenceServerClient(server.address, channel_args=arguments)
        tensors = inputs
    stream = Stream(client, MODEL, None) if kind == "stream" else None

    def send(samples, start=False, end=False, headers=None):
        if stream:
            return stream.ask(samples, start=start, end=end).text
        flags = {"sequence_id": 1, "sequence_start": start, "sequence_end": end}
        # The REST client writes into the headers that it is given.
        result = client.infer(MODEL, tensors(samples), headers=dict(headers or {}), **flags)
        return result.as_numpy("TEXT").item().decode()

    with client:
        yield send


def check_apart(server, kind, speech, count=2, through_proxy=False):
    """Clients that take turns get the words that each gets alone, and a stranger gets none."""
    clips = [speech[i * RATE // 2 :][: 3 * RATE // 2] for i in range(count)]
    later = {"parley-sequence": f"1@{MODEL}"} if through_proxy else {}
    first = later | {"parley-sequence-start": "1"} if through_proxy else {}
    with contextlib.ExitStack() as stack:
        stranger, *clients = [stack.enter_context(connect(server, kind)) for _ in range(count + 1)]
        alone = [stranger(clip, start=True, end=True, headers=first) for clip in clips]
        assert all(alone) and len(set(alone)) == count
        for send, clip in zip(clients, clips, strict=True):
            send(clip[:RATE], start=True, headers=first)
        together = []
        for send, clip in zip(clients, clips, strict=True):
            with pytest.raises(InferenceServerException, match="is not open"):
                stranger(clip, end=True, headers=later)
            together.append(send(clip[RATE:], end=True, headers=later))
        assert together == alone
