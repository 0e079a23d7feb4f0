"""--model-repository and config.pbtxt."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tritonclient.utils import InferenceServerException

from tests.e2e.server.harness import RATE, Server, counted, pieces, silence
from tests.models import tools

NAME = "kaldi_online"
CHUNK = 8160


@pytest.fixture
def repository(tmp_path, built_models):
    """Writes the config with some text replaced, and gives the flags that serve it."""

    def write(changes=None, encoding="utf-8", newline="\n"):
        text = Path(__file__).with_name("kaldi_online.pbtxt").read_text()
        for old, new in (changes or {}).items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / NAME / "1").mkdir(parents=True, exist_ok=True)
        text = text.replace("@MODEL@", str(built_models / "kaldi-online"))
        (tmp_path / NAME / "config.pbtxt").write_text(text, encoding=encoding, newline=newline)
        return "--model-repository", tmp_path

    return write


def recognize_padded(server, speech):
    """As NVIDIA's client does."""
    stream = server.stream(NAME)
    chunks = pieces(speech, CHUNK)
    for i, chunk in enumerate(chunks):
        padded = counted(np.pad(chunk, (0, CHUNK - len(chunk))), len(chunk))
        stream.send(padded, 2**40, i == 0, i == len(chunks) - 1)
    return stream.until_finals(len(chunks))[-1]


@pytest.fixture
def kaldi_text(built_models, speech, tmp_path):
    """What Kaldi's own online decoder hears with the settings of the config."""
    model = built_models / "kaldi-online"
    soundfile.write(tmp_path / "sample.wav", speech, RATE)
    (tmp_path / "wav.scp").write_text(f"u {tmp_path / 'sample.wav'}\n")
    lattice = tools.run(
        "online2-wav-nnet3-latgen-faster",
        *["--beam=10", "--max-active=10000", "--acoustic-scale=1", "--frame-subsampling-factor=3"],
        f"--config={model / 'conf/online.conf'}",
        *[model / "final.mdl", model / "HCLG.fst", "ark:-", f"scp:{tmp_path / 'wav.scp'}", "ark:-"],
        stdin=b"u u\n",
    )
    words = dict(line.split()[::-1] for line in (model / "words.txt").read_text().splitlines())
    ids = tools.run("lattice-best-path", "ark:-", "ark,t:-", stdin=lattice).decode().split()[1:]
    assert len(ids) > 20
    return " ".join(words[number] for number in ids)


def test_nvidias_config_loads_unchanged(parley, repository, speech, kaldi_text):
    with Server(parley, *repository()) as server:
        final = recognize_padded(server, speech)
        assert list(final.outputs) == ["RAW_LATTICE", "TEXT", "CTM"]
        assert final.text == kaldi_text == " ".join(line[4] for line in final.ctm)
        assert server.infer(speech.tobytes(), NAME, ["RESULT"]).result["text"] == kaldi_text
        with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*\[1, 8160\]"):
            server.infer(speech, NAME)

        with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*static HCLG"):
            server.infer(b"", NAME, parameters={"phrases": '["train"]'})

        config = server.client().get_model_config(NAME).config
        assert config.sequence_batching.max_sequence_idle_microseconds == 5_000_000
        assert config.parameters["lattice_beam"].string_value == "7"
        inputs = server.client().get_model_metadata(NAME).inputs
        assert [t.shape for t in inputs] == [[-1, 1], [-1, CHUNK]]
        for reported in ("KIND_GPU", "main_q_capacity", "use_tensor_cores", "preferred_batch_size"):
            assert server.log.count(reported) == 1


def test_parameters_take_effect_and_the_command_line_wins(parley, repository, speech):
    def lattice_size(changes, *flags):
        with Server(parley, *repository(changes), *flags) as server:
            return len(recognize_padded(server, speech).outputs["RAW_LATTICE"])

    narrow = lattice_size({'"7"': '"0.5"'})
    assert lattice_size({}, "--lattice-beam", 0.5) == narrow < lattice_size({})


def test_num_channels_limits_the_model(parley, repository):
    with Server(parley, *repository({'"4000"': '"1"'})) as server:
        stream = server.stream(NAME)
        stream.ask(silence(0.51), 1, start=True)
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*is full"):
            stream.ask(silence(0.51), 2, start=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_people_save_it(parley, repository, built_models, tmp_path, encoding):
    changes = {
        "TYPE_FP32": "type_fp32",
        "True": "TRUE",
        "backend:": "Backend:",
        '"lattice_beam"': '"Lattice-Beam"',
        "@MODEL@/final.mdl": os.path.relpath(
            built_models / "kaldi-online/final.mdl", tmp_path / NAME
        ),
        '"num_channels"': '"num_chanels"',
    }
    with Server(parley, *repository(changes, encoding, "\r\n")) as server:
        assert server.log.count("is unknown") == 1 and "num_chanels" in server.log


def test_all_faults_are_reported_together(parley, repository, tmp_path):
    ran = tmp_path / "ran"
    changes = {
        'name: "kaldi_online"': 'name: "other"',
        '"10"': '"-1"',
        '"10000"': '"many"',
        "@MODEL@/HCLG.fst": f"touch {ran} |",
        "words.txt": "no-words.txt",
        "TYPE_FP32": "TYPE_FP16",
        "[8160]": "[0]",
        '"CTM"': '"SRT"',
        "[600]": "[601]",
    }
    errors = parley("serve", *repository(changes), status=1).stderr
    for fault in [
        "config.pbtxt",
        'name is "other", but must be the folder\'s name',
        'beam is "-1", but must be a number above 0',
        'max_active is "many", but must be a whole number',
        "commands and pipes are not run",
        'no-words.txt", but must be the name of a file',
        "WAV_DATA: data_type is TYPE_FP16, but must be TYPE_FP32",
        "WAV_DATA: dims is [0]",
        'name is "SRT", but must be one of TEXT',
        "preferred_batch_size is 601",
    ]:
        assert fault in errors
    assert not ran.exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"max_batch_size": "max_batch"}, "config.pbtxt: line 4"),
        (
            {'"kaldi"': '"python"'},
            '"python", but must be "nemotron" or "parakeet" or "whisper" or "llm"',
        ),
        (
            {"backend:": "version_policy { specific { versions: 4 } } backend:"},
            "version_policy is [4]",
        ),
        ({"final.mdl": "words.txt"}, "words.txt"),
    ],
)
def test_a_config_that_cannot_load(parley, repository, changes, cause):
    assert cause in parley("serve", *repository(changes), status=1).stderr


def test_plain_folders_and_versions(parley, model_dir, tmp_path, speech, sample):
    (tmp_path / "plain").symlink_to(model_dir)
    (tmp_path / ".git").mkdir()
    (tmp_path / "versioned").mkdir()
    for version in ("2", "9", "10"):
        (tmp_path / "versioned" / version).symlink_to(model_dir)
    (tmp_path / "versioned/config.pbtxt").write_text(
        'backend: "kaldi" version_policy { latest { num_versions: 2 } }'
    )
    with Server(parley, "--model-repository", tmp_path) as server:
        assert server.infer(speech, "plain").text == sample.text
        assert server.client().get_model_metadata("versioned").versions == ["9", "10"]
        assert server.infer(silence(0), "versioned").message.model_version == "10"


def test_a_folder_that_is_no_repository(parley, model_dir, tmp_path):
    for folder, cause in [
        (tmp_path, "is empty"),
        (tmp_path / "absent", "cannot read"),
        (model_dir, "is a model, not a model repository"),
    ]:
        assert cause in parley("serve", "--model-repository", folder, status=1).stderr
