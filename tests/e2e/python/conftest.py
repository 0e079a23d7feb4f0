"""The Python package, from build/python."""

import os
import subprocess
import sys
import textwrap

import pytest
import soundfile

import parley
from tests.e2e.conftest import ROOT
from tests.support.folders import folder_in


@pytest.fixture(scope="session")
def recognizer(model_dir):
    return parley.Recognizer(model_dir)


@pytest.fixture(scope="session")
def engine():
    return parley.Engine(folder_in("PARLEY_TEST_LLM"))


@pytest.fixture(scope="session")
def speech(sample):
    return soundfile.read(sample.path, dtype="int16")[0]


@pytest.fixture
def start_script(model_dir, sample):
    """Starts Python on the code, which has MODEL, LLM and SAMPLE."""
    started = []

    def start(code, cwd=None, **env):
        names = {"MODEL": model_dir, "LLM": folder_in("PARLEY_TEST_LLM"), "SAMPLE": sample.path}
        head = "".join(f"{name} = {str(path)!r}\n" for name, path in names.items())
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", head + textwrap.dedent(code)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": str(ROOT / "build/python")} | env,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def script(start_script):
    def run(code, status=0, **settings):
        process = start_script(code, **settings)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == status, errors
        return output

    return run
