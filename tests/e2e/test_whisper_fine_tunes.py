"""Whisper checkpoints as fine-tuning saves them: whisper-tiny with other settings and files."""

import json
from pathlib import Path

import pytest

from tests.support.mock_hub import MockHub, Storage

GERMAN = Path(__file__).parents[1] / "speech/whisper/german.flac"
EN, DE, NL, TRANSLATE, TRANSCRIBE = 50259, 50261, 50271, 50358, 50359


def forced(language, task=TRANSCRIBE):
    return {"forced_decoder_ids": [[1, language], [2, task], [3, 50363]]}


@pytest.fixture(scope="module")
def fine_tune(parley, whisper_dir, tmp_path_factory):
    """Transcribes German speech with changed settings. None leaves a file out."""
    folder = tmp_path_factory.mktemp("fine-tune")
    for name in ("model.safetensors", "tokenizer.json"):
        (folder / name).symlink_to(whisper_dir / name)

    def run(generation, config, *flags, status=0):
        for name, changes in {"generation_config.json": generation, "config.json": config}.items():
            (folder / name).unlink(missing_ok=True)
            if changes is not None:
                settings = json.loads((whisper_dir / name).read_text()) | changes
                (folder / name).write_text(json.dumps(settings))
        done = parley(
            "transcribe", "--model", folder, GERMAN, "--format", "json", *flags, status=status
        )
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("generation", "config", "language"),
    [
        ({"language": "Dutch", "task": "transcribe"}, {}, "nl"),
        ({"language": "flemish"}, {}, "nl"),
        ({"language": "nl"} | forced(EN), {}, "nl"),
        ({"language": "<|nl|>"}, {}, "nl"),
        (forced(NL), {}, "nl"),
        (forced(EN, TRANSLATE), {}, "en"),
        ({"forced_decoder_ids": None}, forced(NL), "nl"),
        (None, forced(NL), "nl"),
        # These pin nothing, so the language is detected.
        ({}, forced(NL), "de"),
        ({"task": "transcribe"} | forced(NL), {}, "de"),
        (None, forced(EN), "de"),
        (forced(EN), forced(EN), "de"),
    ],
)
def test_the_saved_language_is_used(fine_tune, generation, config, language):
    assert fine_tune(generation, config)["language"] == language


@pytest.mark.parametrize("asked", ["de", "auto"])
def test_a_requests_language_wins(fine_tune, asked):
    assert fine_tune({"language": "dutch"}, {}, "--language", asked)["language"] == "de"


def test_the_saved_task_is_used(fine_tune):
    english = fine_tune({}, {}, "--translate")["text"]
    assert fine_tune({}, {})["text"] != english
    assert fine_tune({"task": "translate"}, {})["text"] == english
    assert fine_tune(None, forced(DE, TRANSLATE))["text"] == english


@pytest.mark.parametrize(("key", "value"), [("language", "klingon"), ("task", "sing")])
def test_an_unknown_setting_is_named(fine_tune, key, value):
    error = fine_tune({key: value}, {}, status=1)
    assert f'generation_config.json: {key} is "{value}"' in error


def test_bpe_files_from_the_hub_stand_in_for_tokenizer_json(
    parley, whisper_dir, tmp_path, monkeypatch
):
    whole = json.loads((whisper_dir / "tokenizer.json").read_text())
    # Older checkpoints have no tokens for times.
    added = {token["content"]: token["id"] for token in whole["added_tokens"] if token["special"]}
    names = ("config.json", "generation_config.json", "model.safetensors")
    files = {name: (whisper_dir / name).read_bytes() for name in names} | {
        "vocab.json": json.dumps(whole["model"]["vocab"]).encode(),
        "merges.txt": "\n".join(whole["model"]["merges"]).encode(),
        "added_tokens.json": json.dumps(added).encode(),
    }
    command = ["transcribe", GERMAN, "--format", "json", "--prompt", "Züge, Straße.", "--model"]
    expected = parley(*command, whisper_dir).stdout
    with Storage() as storage, MockHub(storage) as hub:
        hub.publish("acme/whisper", files)
        tokenizer = {"tokenizer.json": json.dumps(whole).encode()}
        hub.publish("acme/both", files | tokenizer | {"model.safetensors": b"x"})
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        parley("pull", "acme/whisper")
        both = Path(parley("pull", "acme/both").stdout.strip())
    assert {path.name for path in both.iterdir()} == {*names, "tokenizer.json"}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert parley(*command, "acme/whisper").stdout == expected
