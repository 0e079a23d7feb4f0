"""libtriton_kaldi.so in a real Triton, against `parley serve` with the same model repository."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import PATIENCE, RATE, Server, counted, pieces, silence
from tests.models import tools
from tests.triton.process import run_triton

CHUNK = 8160
BATCHED = """backend: "kaldi" max_batch_size: %d model_transaction_policy { decoupled: true }
instance_group { kind: KIND_CPU count: %d }
sequence_batching { max_sequence_idle_microseconds: %d %s }"""
READY = """control_input { name: "READY"
  control { kind: CONTROL_SEQUENCE_READY fp32_false_true: [0, 1] } }"""
CONFIGS = {
    "english": BATCHED % (16, 2, 60_000_000, "oldest { max_candidate_sequences: 64 }"),
    "direct": BATCHED % (8, 1, 60_000_000, "direct {} " + READY),
    "few_slots": BATCHED % (2, 1, 500_000, "oldest { max_candidate_sequences: 2 }")
    + 'parameters { key: "num_channels" value { string_value: "2" } }',
    "plain": 'backend: "kaldi"',
    "whisper": 'backend: "kaldi"',
    "both": 'backend: "kaldi" parameters { key: "second_pass" value { string_value: "tiny" } }',
}


class Clients(Server):
    """The stock clients of a server that runs already."""

    def __init__(self, triton):
        self.triton = triton
        self.address = triton.address
        self._clients = []

    def close_clients(self):
        """Without cancelling their streams; see run_triton."""
        while self._clients:
            self._clients.pop().close()


@pytest.fixture(scope="module")
def repository(tmp_path_factory, model_dir, built_models, whisper_dir):
    root = tmp_path_factory.mktemp("repository")
    for name, config in CONFIGS.items():
        (root / name).mkdir()
        (root / name / "1").symlink_to(whisper_dir if name == "whisper" else model_dir)
        (root / name / "config.pbtxt").write_text(config)
    (root / "both/tiny").symlink_to(whisper_dir)
    nvidias = (Path(__file__).parents[1] / "e2e/server/kaldi_online.pbtxt").read_text()
    nvidias = nvidias.replace("@MODEL@", str(built_models / "kaldi-online"))
    (root / "kaldi_online/1").mkdir(parents=True)
    # Triton itself refuses KIND_GPU on a machine without one.
    (root / "kaldi_online/config.pbtxt").write_text(nvidias.replace("KIND_GPU", "KIND_CPU"))
    return root


@pytest.fixture(scope="module")
def start_triton(parley, repository, tmp_path_factory):
    def start(models, **options):
        flags = ["--model-control-mode=explicit", "--backend-config=kaldi,threads=2"]
        return run_triton(
            tmp_path_factory.mktemp("triton"),
            repository,
            [parley.path.parents[1] / "backends/kaldi"],
            [*flags, f"--load-model={models}"],
            {"LD_PRELOAD": f"{os.environ['PARLEY_ENV']}/lib/libstdc++.so.6"},
            **options,
        )

    return start


@pytest.fixture(scope="module")
def running(parley, repository, start_triton):
    """Triton starts first, so that it has to derive the graphs itself."""
    with (
        start_triton("*") as triton,
        Server(parley, "--model-repository", repository, "--exit-timeout-secs", 1) as ours,
    ):
        yield Clients(triton), ours


@pytest.fixture
def triton(running):
    yield running[0]
    running[0].close_clients()


@pytest.fixture
def ours(running):
    yield running[1]
    running[1].close_clients()


def heard(responses):
    return [(response.final, response.outputs) for response in responses]


def statistics(server, model):
    return server.client().get_inference_statistics(model).model_stats[0]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def last_texts(stream, sent):
    """The TEXT of each response, by its request's id."""
    return {response.message.id: response.text for response in stream.until_finals(sent)}


@pytest.mark.parametrize("model", ["english", "direct"])
def test_every_partial_and_final_result_is_that_of_parley_serve(
    triton, ours, speech, sample, model
):
    theirs, expected = (s.stream(model).recognize(speech, 3200, 2**40) for s in (triton, ours))
    assert heard(theirs) == heard(expected)
    assert len({response.text for response in theirs}) > 10
    assert theirs[-1].text == sample.text == " ".join(line[4] for line in theirs[-1].ctm)


def test_parameters_string_ids_and_segments(triton, ours, speech):
    audio = np.concatenate([speech, silence(2), speech[: 2 * RATE]]).tobytes()
    parameters = {"segments": True, "alternatives": 2, "boost": '{"the": 1}', "sample_rate": 16e3}
    theirs, expected = (
        s.stream().recognize(audio, 32000, "call 7", parameters, outputs=["RESULT", "CTM"])
        for s in (triton, ours)
    )
    assert heard(theirs) == heard(expected)
    assert any(not response.final and response.result["endpoint"] for response in theirs)


def test_nvidias_config_gives_a_lattice_that_kaldi_reads(triton, ours, speech, built_models):
    def recognize(server):
        stream = server.stream("kaldi_online")
        chunks = pieces(speech, CHUNK)
        for i, chunk in enumerate(chunks):
            padded = counted(np.pad(chunk, (0, CHUNK - len(chunk))), len(chunk))
            stream.send(padded, 9, i == 0, i == len(chunks) - 1, outputs=["RAW_LATTICE", "CTM"])
        return stream.until_finals(len(chunks))

    theirs = recognize(triton)
    assert heard(theirs) == heard(recognize(ours))
    assert not any(response.outputs for response in theirs[:-1])
    lattice = b"u " + theirs[-1].outputs["RAW_LATTICE"]
    ids = tools.run("lattice-best-path", "ark:-", "ark,t:-", stdin=lattice).decode().split()[1:]
    table = (built_models / "kaldi-online/words.txt").read_text().splitlines()
    words = dict(line.split()[::-1] for line in table)
    assert len(ids) > 20
    assert [words[number] for number in ids] == [line[4] for line in theirs[-1].ctm]


def test_a_bare_config_is_completed_and_takes_unary_calls(triton, ours, sample, speech):
    recording = sample.path.read_bytes()
    assert triton.infer(recording, "plain").outputs == ours.infer(recording, "plain").outputs
    assert triton.stream("plain").recognize(speech, 8000)[-1].text == sample.text
    metadata = [server.client().get_model_metadata("plain") for server in (triton, ours)]
    assert (metadata[0].inputs, metadata[0].outputs) == (metadata[1].inputs, metadata[1].outputs)


def test_recordings_of_people_give_the_same_words(triton, ours, data_dir):
    clips = [path.read_bytes() for path in sorted((data_dir / "librispeech").glob("*.flac"))[::10]]
    theirs, expected = ([s.infer(clip, "plain").text for clip in clips] for s in (triton, ours))
    assert theirs == expected
    assert len(" ".join(theirs).split()) > 200


@pytest.mark.parametrize("model", ["english", "direct"])
def test_many_streams_are_batched_and_counted(triton, ours, speech, model):
    """There are more streams than the direct model has slots, and they end at different times."""
    clips = [speech[i * 1600 :][: 2 * RATE + i % 3 * 3200] for i in range(1, 41)]
    chunks = [pieces(clip, 3200) for clip in clips]
    before = statistics(triton, model)
    stream = triton.stream(model)
    for step in range(max(map(len, chunks))):
        for i, own in enumerate(chunks):
            if step < len(own):
                last = step == len(own) - 1
                stream.send(own[step], i + 1, step == 0, last, ["TEXT"], request_id=f"{i} {last}")
    sent = sum(map(len, chunks))
    texts = last_texts(stream, sent)
    expected = [ours.infer(clip, model).text for clip in clips]
    assert [texts[f"{i} True"] for i in range(len(clips))] == expected

    after = statistics(triton, model)
    assert after.inference_count - before.inference_count == sent
    assert after.inference_stats.fail.count == before.inference_stats.fail.count
    assert after.inference_stats.compute_infer.ns > before.inference_stats.compute_infer.ns
    assert after.inference_stats.compute_infer.ns <= after.inference_stats.success.ns
    assert 0 < after.execution_count - before.execution_count < sent


@pytest.mark.parametrize("model", ["english", "direct", "plain"])
def test_one_id_is_reused_without_waiting(triton, ours, speech, model):
    clips = [speech[i * RATE :][: 3 * RATE] for i in range(4)]
    stream = triton.stream(model)
    for i, clip in enumerate(clips):
        for step, chunk in enumerate(pieces(clip, RATE // 2)):
            stream.send(chunk, 5, step == 0, step == 5, ["TEXT"], request_id=f"{i} {step}")
    texts = last_texts(stream, 6 * len(clips))
    assert [texts[f"{i} 5"] for i in range(4)] == [ours.infer(clip).text for clip in clips]


def test_a_second_start_begins_afresh(triton, speech, sample):
    stream = triton.stream()
    stream.ask(speech[: 2 * RATE], 6, start=True)
    assert stream.recognize(speech, RATE, 6)[-1].text == sample.text


def test_a_bad_chunk_fails_alone(triton, speech, sample):
    failures = statistics(triton, "english").inference_stats.fail.count
    stream = triton.stream()
    stream.ask(speech[:RATE], 7, start=True)
    with pytest.raises(InferenceServerException, match="WAV_DATA_DIM is -1"):
        stream.ask(counted(speech[:100], -1), 7)
    with pytest.raises(InferenceServerException, match="finite"):
        stream.ask(np.full(100, np.nan), 7)
    assert stream.ask(speech[RATE:], 7, end=True).text == sample.text
    assert statistics(triton, "english").inference_stats.fail.count == failures + 2


def test_abandoned_sequences_give_their_slots_back(triton, speech, sample):
    for sequence in range(1, 8):
        stream = triton.stream("few_slots")
        assert stream.ask(speech[: 2 * RATE], sequence, start=True).text
        stream.client.stop_stream()
    stream = triton.stream("few_slots")
    assert stream.ask(speech, 8, start=True, end=True).text == sample.text


def test_a_cancelled_call_stops_its_work(start_triton, speech, sample, tmp_path):
    soundfile.write(tmp_path / "long.flac", np.resize(speech, 3600 * RATE), RATE)
    with start_triton("english", with_cancellations=True) as own:
        triton = Clients(own)
        stream = triton.stream()
        recording = (tmp_path / "long.flac").read_bytes()
        stream.send(recording, 8, True, True, ["TEXT"], parameters={"segments": True})
        assert not stream.next().final
        stream.client.stop_stream(cancel_requests=True)
        wait_until(lambda: statistics(triton, "english").inference_stats.fail.count == 1)
        assert triton.stream().ask(speech, 8, start=True, end=True).text == sample.text
        assert statistics(triton, "english").inference_stats.success.count == 1
        triton.close_clients()


def test_unloading_finishes_the_work_and_the_models_load_again(triton, speech, sample):
    client = triton.client()
    stream = triton.stream()
    audio = np.tile(np.concatenate([speech, silence(2)]), 6)
    stream.send(audio, 9, True, True, ["TEXT"], parameters={"segments": True})
    first = stream.next()
    names = [*CONFIGS, "kaldi_online"]
    for name in names:
        client.unload_model(name)
    words = " ".join(response.text for response in [first, *stream.until_finals(1)]).split()
    assert len(words) == pytest.approx(6 * len(sample.text.split()), rel=0.1)
    stream.client.stop_stream()
    wait_until(
        lambda: all(re.search(f"successfully unloaded '{n}'", triton.triton.log) for n in names)
    )
    # Only now: after a failed reload, with any back end, this Triton cannot stop in good order.
    bad = '{"backend": "kaldi", "parameters": {"beam": {"string_value": "wide"}}}'
    with pytest.raises(InferenceServerException, match='beam is "wide"'):
        client.load_model("plain", config=bad)
    for name in names:
        client.load_model(name)
    assert triton.infer(speech, "plain").text == sample.text


@pytest.mark.parametrize("model", ["whisper", "both"])
def test_whisper_answers_without_a_lattice(running, speech, model):
    triton, ours = running
    response = triton.infer(speech, model)
    assert response.text.startswith("The morning train")
    assert response.outputs == ours.infer(speech, model).outputs
    with pytest.raises(InferenceServerException, match="RAW_LATTICE is refused"):
        triton.infer(speech, model, outputs=["TEXT", "RAW_LATTICE"])
