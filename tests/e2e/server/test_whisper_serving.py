"""Whisper and a second pass behind the speech tensors, with the stock Triton client."""

import json
import re

import numpy as np
import pytest
import soundfile
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import MODEL, RATE, Server, silence
from tests.support.spoken import plain_words

SECOND_PASS = 'parameters { key: "second_pass" value { string_value: "%s" } }'


def add_model(folder, source, config=None):
    folder.mkdir(parents=True)
    (folder / "1").symlink_to(source)
    if config:
        (folder / "config.pbtxt").write_text(config)


@pytest.fixture(scope="module")
def server(parley, model_dir, whisper_dir, tmp_path_factory):
    """The Kaldi option must not keep Whisper from loading."""
    root = tmp_path_factory.mktemp("repository")
    add_model(root / "whisper", whisper_dir)
    add_model(root / "both", model_dir, SECOND_PASS % "tiny")
    (root / "both/tiny").symlink_to(whisper_dir)
    with Server(parley, "--model-repository", root, "--beam", 12) as running:
        yield running


@pytest.fixture(scope="module")
def whole(server, speech):
    return server.infer(speech, "whisper")


def test_a_request_that_names_no_outputs_gets_all_but_the_lattice(server, whole, sample):
    assert list(whole.outputs) == ["TEXT", "CTM", "RESULT"]
    assert plain_words(whole.text) == sample.text
    assert " ".join(line[4] for line in whole.ctm) == whole.text
    assert whole.result["language"] == "en"
    metadata = server.client().get_model_metadata("whisper")
    assert [output.name for output in metadata.outputs] == list(whole.outputs)
    assert server.client().get_model_config("whisper").config.backend == "whisper"


@pytest.mark.parametrize(("model", "reason"), [("whisper", "Whisper"), ("both", "second pass")])
def test_a_lattice_is_refused_and_the_sequence_goes_on(server, speech, model, reason):
    stream = server.stream(model)
    stream.ask(silence(0.1), start=True)
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT: RAW_LATTICE.*{reason}"):
        stream.ask(speech, outputs=["RAW_LATTICE"])
    result = stream.ask(silence(0.1), end=True).result
    assert (result["text"], result["end"]) == ("", 0.2)


def test_odd_chunks_behind_a_wav_header_give_the_same_result(server, whole, speech, tmp_path):
    soundfile.write(tmp_path / "a.wav", speech, RATE)
    responses = server.stream("whisper").recognize(
        (tmp_path / "a.wav").read_bytes(), 3201, outputs=["CTM"]
    )
    assert [line[1:] for line in responses[-1].ctm] == [line[1:] for line in whole.ctm]


@pytest.mark.parametrize("model", ["whisper", "both"])
def test_bad_samples_are_named(server, speech, model):
    with pytest.raises(InferenceServerException, match="NaN"):
        server.infer(np.array([1, np.nan]), model)
    assert "32768" in server.infer(speech[:RATE] / 32768, model).result["warnings"][0]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"language": "xx"}, "en, zh, de"),
        ({"task": "sing"}, "transcribe or translate"),
        ({"beam_size": 9}, "from 1 to 8"),
        ({"phrases": '["yes"]'}, "'prompt'"),
    ],
)
def test_bad_parameters_are_named(server, parameters, cause):
    with pytest.raises(InferenceServerException, match=cause):
        server.infer(silence(0.1), "whisper", parameters=parameters)


def test_a_second_pass_punctuates_at_each_endpoint(server, speech, sample):
    pause = silence(12)
    audio = np.concatenate([speech, pause, speech])
    responses = server.stream("both").recognize(audio, RATE // 2, parameters={"segments": True})
    results = [response.result for response in responses]
    finals = [result for result in results if result["final"]]
    assert (
        plain_words(" ".join(final["text"] for final in finals)) == f"{sample.text} {sample.text}"
    )
    assert finals[0]["endpoint"] and re.fullmatch(r"The .*\.", finals[0]["text"])
    assert [final["segment"] for final in finals] == list(range(len(finals)))
    assert results == sorted(results, key=lambda result: (result["segment"], result["final"]))
    partials = [result["text"] for result in results if not result["final"]]
    assert any(partials) and all(text == text.lower() for text in partials)
    starts = np.array([word["start"] for final in finals for word in final["words"]]).reshape(2, -1)
    assert starts[1] - starts[0] == pytest.approx((len(speech) + len(pause)) / RATE, abs=0.2)


def test_transcribe_gives_the_same_with_a_server(parley, server, whisper_dir, sample):
    flags = [sample.path, "--format", "json", "--language", "zh", "--beam-size", 2]
    flags += ["--prompt", "早上的火车七点出发。"]
    here = json.loads(parley("transcribe", "--model", whisper_dir, *flags).stdout)
    remote = ["transcribe", "--server", server.address, "--model", "whisper"]
    there = json.loads(parley(*remote, *flags).stdout)
    assert (there["text"], there["language"]) == (here["text"], "zh")
    spelling = [[(w["word"], "attached" in w) for w in result["words"]] for result in (here, there)]
    assert spelling[0] == spelling[1]
    assert any(attached for _, attached in spelling[0])
    translated = parley(*remote, sample.path, "--language", "zh", "--translate").stdout
    assert "morning train" in translated
    assert "Whisper" in parley(*remote, sample.path, "--format", "lattice", status=1).stderr


def test_the_flag_gives_a_second_pass_to_the_only_speech_model(
    parley, serve, whisper_dir, chat_dir, sample
):
    with serve("--second-pass", whisper_dir, "--model", f"chat={chat_dir}") as running:
        text = parley("transcribe", "--server", running.address, sample.path).stdout
        assert running.client().get_model_config(MODEL).config.backend == "kaldi"
    assert text.startswith("The morning train")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (SECOND_PASS % "..", "within the model's folder"),
        (SECOND_PASS % "1", "is no Whisper or Parakeet model"),
        ('backend: "whisper"', "Whisper's config.json"),
    ],
    ids=["outside", "kaldi", "backend"],
)
def test_a_faulty_config_is_named(parley, model_dir, tmp_path, config, cause):
    add_model(tmp_path / "model", model_dir, config)
    assert cause in parley("serve", "--model-repository", tmp_path, status=1).stderr
