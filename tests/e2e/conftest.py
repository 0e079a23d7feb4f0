"""Fixtures for tests that use the program as its users do. `./dev test` sets the variables."""

import functools
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.certificates import write_certificates
from tests.support.folders import folder_in

ROOT = Path(__file__).resolve().parents[2]

# A shell's background job ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass(frozen=True)
class Program:
    """The program. Call it to run a command to its end, or pass it to subprocess as a path."""

    path: Path

    def __fspath__(self):
        return str(self.path)

    def __str__(self):
        return str(self.path)

    def __call__(self, *args, status=0, env=None, stdin=b"", binary=False, cwd=None, under=()):
        """Checks the exit status. The result's stdout is text unless `binary`.

        `under` is a command that runs the program.
        """
        done = subprocess.run(
            [*under, self.path, *map(str, args)],
            input=stdin,
            capture_output=True,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd,
            timeout=300,
            check=False,
        )
        done.stderr = done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        if not binary:
            done.stdout = done.stdout.decode()
        return done


@dataclass(frozen=True)
class Recording:
    path: Path
    text: str


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps every test out of the user's caches and token, and away from the models' publishers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARLEY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PARLEY_VOSK_URL", "unreachable://in-tests")
        users_own = ("HF_", "HUGGING", "TRANSFORMERS_OFFLINE", "PARLEY_DOWNLOAD_RETRIES")
        for name in [name for name in os.environ if name.startswith(users_own)]:
            patch.delenv(name)
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("huggingface")))
        patch.setenv("HF_ENDPOINT", "unreachable://in-tests")
        yield


@pytest.fixture(scope="session")
def parley():
    path = Path(os.environ.get("PARLEY_BIN", ROOT / "build/bin/parley")).resolve()
    assert path.is_file(), f"{path} is missing; run ./dev build"
    return Program(path)


@pytest.fixture(scope="session")
def model_dir():
    """The folder of vosk-model-small-en-us-0.15."""
    return folder_in("PARLEY_TEST_MODEL")


@pytest.fixture(scope="session")
def whisper_dir():
    """The folder of whisper-tiny."""
    return folder_in("PARLEY_TEST_WHISPER")


@pytest.fixture(scope="session")
def voice_file():
    """The .onnx file of the Piper voice en_US-ljspeech-medium."""
    return next(folder_in("PARLEY_TEST_VOICES").glob("en/**/en_US-ljspeech-medium.onnx"))


@pytest.fixture(scope="session")
def default_parts(tmp_path_factory):
    """The variables for a hub cache that holds the two parts of the default model."""
    cache = tmp_path_factory.mktemp("hub")
    commit = "0" * 40
    for name, variable in [
        ("nvidia--parakeet-tdt-0.6b-v3", "PARLEY_TEST_PARAKEET"),
        ("openai--whisper-base", "PARLEY_TEST_WHISPER_BASE"),
    ]:
        repository = cache / f"models--{name}"
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
        for file in folder_in(variable).glob("[!.]*"):
            (repository / "snapshots" / commit / file.name).symlink_to(file)
    return {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def data_dir():
    """Recordings that are not part of the project: librispeech/, digits/ and formats/."""
    folder = Path(os.environ.get("PARLEY_TEST_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no test data at {folder}; set PARLEY_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def sample():
    """The sample recording (FLAC, 16 kHz, mono) and its words."""
    examples = ROOT / "examples"
    return Recording(examples / "sample.flac", (examples / "sample.txt").read_text().strip())


@pytest.fixture(scope="session")
def transcribe(parley, model_dir):
    """Runs `parley transcribe` with that model."""
    return functools.partial(parley, "transcribe", "--model", model_dir)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("keys"))
