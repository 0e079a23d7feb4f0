"""The life of sequences and streams."""

import time

import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import MODEL, RATE, Response, eventually, inputs, pieces, silence


@pytest.fixture(scope="module")
def shared_small_server(serve):
    with serve("--max-streams", 2) as running:
        yield running


@pytest.fixture
def small_server(shared_small_server):
    yield shared_small_server
    shared_small_server.close_clients()


def test_responses_carry_the_id_and_one_final_flag(server, speech):
    stream = server.stream()
    stream.send(speech[:RATE], start=True, outputs=["CTM"], request_id="a")
    stream.send(speech[:RATE], outputs=["CTM"], request_id="b", enable_empty_final_response=False)
    stream.send(speech[:RATE], outputs=["CTM", "TEXT"], request_id="c")
    stream.send(speech[:RATE], end=True, outputs=["CTM", "TEXT"], request_id="d")
    assert [(r.message.id, r.final, list(r.outputs)) for r in stream.until_finals(3)] == [
        ("a", True, []),
        ("c", True, ["TEXT"]),
        ("d", True, ["CTM", "TEXT"]),
    ]


def test_many_sequences_share_one_stream(server, speech, sample):
    ids = [7, "7", 2**31, 2**63 - 1, "call-é"]
    stream = server.stream()
    chunks = pieces(speech, RATE)
    for i, chunk in enumerate(chunks):
        for sequence in ids:
            stream.send(chunk, sequence, i == 0, i == len(chunks) - 1, ["TEXT", "CTM"])
    finals = [r for r in stream.until_finals(len(chunks) * len(ids)) if "CTM" in r.outputs]
    assert [r.text for r in finals] == [sample.text] * len(ids)
    assert sorted(r.ctm[0][0] for r in finals) == sorted(map(str, ids))


def test_unary_calls_make_a_sequence(server, speech, sample):
    chunks = pieces(speech, 2 * RATE)
    client = server.client()
    texts = [
        Response(
            client.infer(
                MODEL,
                inputs(c),
                sequence_id=9,
                sequence_start=i == 0,
                sequence_end=i == len(chunks) - 1,
            )
        ).text
        for i, c in enumerate(chunks)
    ]
    assert texts[1].startswith("the morning") and texts[-1] == sample.text


def test_a_sequence_goes_on_after_its_stream_was_closed(server, speech, sample):
    first = server.stream()
    first.ask(speech[:RATE], "moving", start=True)
    first.client.stop_stream()
    assert server.stream().ask(speech[RATE:], "moving", end=True).text == sample.text


@pytest.mark.parametrize("cancel", [True, False])
def test_every_slot_comes_back_after_a_disconnect(small_server, speech, cancel):
    for sequence in range(1, 8):
        stream = small_server.stream()
        eventually(lambda s=stream, n=sequence: s.ask(speech[:1600], n, start=True))
        stream.send(speech, sequence)
        stream.client.stop_stream(cancel_requests=cancel)
    stream = small_server.stream()
    for sequence in (101, 102):
        assert eventually(lambda n=sequence: stream.ask(speech[:1600], n, start=True)).final


def test_a_full_server_says_so(small_server, speech, sample):
    stream = small_server.stream()
    for sequence in (1, 2):
        eventually(lambda n=sequence: stream.ask(speech[:RATE], n, start=True))
    with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*full.*--max-streams"):
        stream.ask(speech[:RATE], 3, start=True)
    with pytest.raises(InferenceServerException, match="first request was refused"):
        stream.ask(speech[RATE:], 3)
    assert stream.ask(speech[RATE:], 1, end=True).text == sample.text
    assert stream.ask(speech, 3, start=True, end=True).text == sample.text


def test_a_unary_call_past_its_deadline_gives_up_its_slot(small_server, speech):
    stream = small_server.stream()
    eventually(lambda: stream.ask(speech[:1600], 1, start=True))
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        small_server.infer(
            speech.tobytes() * 100, sequence_id=2, sequence_start=True, client_timeout=0.3
        )
    assert eventually(lambda: stream.ask(speech[:1600], 3, start=True)).final


def test_a_chunk_after_the_idle_limit_is_told_so(serve):
    with serve("--idle-timeout-secs", 0.05) as server:
        stream = server.stream()
        stream.ask(silence(0.1), start=True)
        with pytest.raises(InferenceServerException, match=r"expired after 0\.05 s"):
            for _ in range(100):
                time.sleep(0.2)
                stream.ask(silence(0.1))


def test_a_second_start_begins_afresh(server, speech, reference):
    stream = server.stream()
    stream.ask(speech[RATE : 3 * RATE], start=True)
    assert stream.recognize(speech, RATE)[-1].result == reference.result


def test_three_runs_of_300_streams(server, speech, reference):
    clip = speech[: round(reference.result["words"][1]["end"] * RATE)]
    expected = server.infer(clip).text
    assert expected
    texts = []
    for _ in range(3):
        streams = [server.stream() for _ in range(300)]
        for i, chunk in enumerate(pieces(clip, len(clip) // 2 + 1)):
            for sequence, stream in enumerate(streams, 1):
                stream.send(chunk, sequence, i == 0, i == 1, ["TEXT"])
        texts += [stream.until_finals(2)[-1].text for stream in streams]
        server.close_clients()
    assert texts == [expected] * 900


def test_the_error_header_ends_the_stream_with_the_status(server):
    stream = server.stream(headers={"triton_grpc_error": "true"})
    assert stream.ask(silence(0.1), start=True).final
    with pytest.raises(InferenceServerException) as error:
        stream.ask([])
    assert error.value.status() == "StatusCode.INVALID_ARGUMENT"
