"""A source that cannot be used is refused before its weights come, with what to name instead."""

import json
from pathlib import Path

import pytest

from tests.support.mock_hub import MockHub, Storage, tiny_checkpoint

NAME = "acme/model"
TESTS = Path(__file__).parents[1]
FOLDERS = {
    "parakeet": TESTS / "conformer/references/ctc",
    "nemotron": TESTS / "conformer/references/nemotron",
    "vision": TESTS / "llm/references/media/tiny-vision",
    "audio": TESTS / "llm/references/media/tiny-audio",
}
QUANTIZED = {"quantization_config": {"quant_method": "awq"}}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Storage() as storage, MockHub(storage) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("PARLEY_VOSK_URL", storage.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def checkpoint(whisper_dir):
    """A family's real settings, with changes to config.json, and weights that cannot load."""

    def make(family, changes=None):
        files = tiny_checkpoint()
        if folder := (FOLDERS | {"whisper": whisper_dir}).get(family):
            files = {path.name: path.read_bytes() for path in folder.glob("*.json")}
        config = json.loads(files["config.json"]) | (changes or {})
        return files | {"config.json": json.dumps(config).encode(), "model.safetensors": b"x"}

    return make


@pytest.fixture
def refused(parley, hub, tmp_path):
    def run(*command):
        error = parley(*command, status=1).stderr
        assert hub.storage.requests == []
        assert list(tmp_path.glob("hub/models--*")) == []
        assert str(tmp_path) not in error
        return error

    return run


@pytest.mark.parametrize("family", ["llama", "whisper", *FOLDERS])
def test_a_usable_model_is_fetched(parley, hub, checkpoint, family):
    hub.publish(NAME, checkpoint(family))
    assert Path(parley("pull", NAME).stdout.strip(), "model.safetensors").read_bytes() == b"x"
    assert parley("models").stdout.startswith(NAME)


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("llama", {"model_type": "bert"}, "qwen2_audio, or that of Whisper or Parakeet"),
        ("llama", {"model_type": None}, "model_type"),
        ("llama", {"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
        ("llama", QUANTIZED, "unquantized"),
        ("llama", {"quantization": {"bits": 4}}, "unquantized"),
        ("whisper", QUANTIZED, "unquantized"),
        ("whisper", {"scale_embedding": True}, "scale_embedding"),
        ("parakeet", QUANTIZED, "unquantized"),
        ("nemotron", {"hidden_act": "gelu"}, "hidden_act"),
        ("vision", {"scale_factor": 7}, "scale_factor"),
    ],
)
def test_the_config_is_judged_first(hub, checkpoint, refused, family, changes, cause):
    hub.publish(NAME, checkpoint(family, changes))
    error = refused("pull", NAME)
    assert f"{NAME}: config.json: " in error
    assert cause in error


@pytest.mark.parametrize("family", ["llama", "whisper", "parakeet"])
def test_the_tokenizer_is_judged_first(hub, checkpoint, refused, family):
    hub.publish(NAME, checkpoint(family) | {"tokenizer.json": b"[1]"})
    assert "tokenizer.json" in refused("pull", NAME)


def test_a_language_model_needs_more_than_the_files_of_a_bpe(hub, checkpoint, refused):
    files = checkpoint("llama") | {"vocab.json": b"{}", "merges.txt": b""}
    del files["tokenizer.json"]
    hub.publish(NAME, files)
    assert "tokenizer.json is missing" in refused("chat", "--model", NAME, "Hello")


def test_shards_wait_for_the_judgement_too(hub, checkpoint, refused):
    files = checkpoint("llama", QUANTIZED)
    files["a.safetensors"] = files.pop("model.safetensors")
    index = b'{"weight_map": {"t": "a.safetensors"}}'
    hub.publish(NAME, files | {"model.safetensors.index.json": index})
    assert "unquantized" in refused("pull", NAME)


def test_a_model_of_the_wrong_kind_is_refused(hub, checkpoint, refused, sample, whisper_dir):
    for family in ("llama", "whisper", "nemotron"):
        hub.publish(f"acme/{family}", checkpoint(family))
    transcribe = ["transcribe", sample.path]
    chat = ["chat", "Hello", "--model"]
    speech, language = "a speech model's must be", "must be one of llama"
    assert speech in refused(*transcribe, "--model", "acme/llama")
    assert speech in refused("serve", "--voice", "a=acme/llama,acme/llama")
    assert language in refused(*chat, "acme/whisper")
    assert language in refused(*chat, FOLDERS["vision"], "--draft-model", "acme/whisper")
    assert language in refused("serve", "--voice", f"a={whisper_dir},acme/whisper")
    assert "is a speech model" in refused(*chat, "vosk-model-en-us-0.22")
    for second in ("acme/nemotron", "acme/llama", "vosk-model-en-us-0.22"):
        assert "is no Whisper or Parakeet" in refused(
            *transcribe, "--model", FOLDERS["nemotron"], "--second-pass", second
        )
    both = ["--model", "acme/whisper", "--second-pass", whisper_dir]
    assert "takes a second pass" in refused(*transcribe, *both)


def test_a_refusal_keeps_another_commands_unfinished_download(parley, hub, sample):
    hub.publish(NAME, tiny_checkpoint())
    hub.storage.drop_at = 700_000
    parley("pull", NAME, env={"PARLEY_DOWNLOAD_RETRIES": 0}, status=1)
    parley("transcribe", "--model", NAME, sample.path, status=1)
    hub.storage.drop_at = None
    parley("pull", NAME)
    assert hub.storage.starts[-1] == 700_000


@pytest.mark.parametrize("base", ["acme/original", ["acme/original"], "\x1b[2J", None])
def test_a_gguf_repository_leads_to_its_original(hub, refused, base):
    hub.publish(NAME, {"README.md": b"#", "Q4/model-Q4_K_M.gguf": b"GGUF"})
    hub.listings[NAME]["main"]["cardData"] = {"base_model": base}
    error = refused("chat", "--model", NAME, "Hello")
    assert "GGUF" in error
    assert ("acme/original" in error) == ("acme" in str(base))
    assert "[2J" not in error


@pytest.mark.parametrize(
    ("name", "start", "remedy"),
    [
        ("model.Q4_K_M.gguf", b"GGUF", "original with safetensors"),
        ("sha256-0123", b"GGUF", "original with safetensors"),
        ("ggml-base.bin", b"lmgg", "original with safetensors"),
        ("model.safetensors", b"", "name the folder"),
        ("base.pt", b"PK\3\4", "version for transformers"),
        ("vosk-model-small-de-0.15.zip", b"PK\3\4", "unpack it"),
        ("talk.wav", b"RIFF", "name a folder"),
    ],
)
def test_a_file_gets_the_remedy_for_its_kind(parley, tmp_path, name, start, remedy):
    (tmp_path / name).write_bytes(start + bytes(100))
    error = parley("chat", "--model", tmp_path / name, "Hello", status=1).stderr
    assert remedy in error
    assert ("unpack" in error) == name.endswith(".zip")


def test_a_folder_of_gguf_files_is_refused_unless_it_has_the_original(parley, tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    (tmp_path / "config.json").write_text("{}")
    assert "GGUF" in parley("serve", "--model", tmp_path, status=1).stderr
    (tmp_path / "model.safetensors").write_bytes(b"x")
    assert parley("pull", tmp_path).stdout == f"{tmp_path}\n"


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("whisper-base", "openai/whisper-base"),
        ("base.en", "openai/whisper-base.en"),
        ("turbo", "openai/whisper-large-v3-turbo"),
        ("parakeet-tdt-0.6b-v3", "nvidia/parakeet-tdt-0.6b-v3"),
        ("SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("https://huggingface.co/Qwen/Qwen3-0.6B/tree/main", "Qwen/Qwen3-0.6B"),
        ("vosk-model-small-de-0.15.zip", "vosk-model-small-de-0.15"),
    ],
)
def test_a_short_name_leads_to_the_full_one(hub, refused, sample, short, full):
    assert f"did you mean {full}?" in refused("transcribe", "--model", short, sample.path)
    assert hub.requests == []


def test_a_cached_model_is_suggested_first(parley, hub):
    hub.publish("acme/whisper-base", tiny_checkpoint())
    parley("pull", "acme/whisper-base")
    for command in (["serve", "--model"], ["models", "remove"]):
        error = parley(*command, "Whisper-Base", status=1).stderr
        assert "did you mean acme/whisper-base?" in error
