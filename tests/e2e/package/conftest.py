"""The conda package in a new environment. `./dev test package` runs this folder."""

import os
from pathlib import Path

import pytest
import soundfile

from tests.e2e.conftest import ROOT, Program
from tests.support.commands import run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package") / "env"
    assert not folder.is_relative_to(ROOT)
    # The tests have an empty cache, but ./dev needs the user's.
    run(ROOT / "dev", "package", folder, PARLEY_CACHE=Path(os.environ["PARLEY_ENV"]).parent)
    return folder


@pytest.fixture(scope="session")
def launcher(prefix, tmp_path_factory):
    """Makes a script that runs the package's program, behind a command such as an emulator's."""

    def make(behind=""):
        script = tmp_path_factory.mktemp("launcher") / "parley"
        start = f'exec env -i PARLEY_CACHE="$PARLEY_CACHE" {behind} "{prefix}/bin/parley" "$@"'
        script.write_text(f"#!/bin/sh\ncd /\n{start}\n")
        script.chmod(0o755)
        return Program(script)

    return make


@pytest.fixture(scope="session")
def packaged(launcher):
    """The package's program, with no variable but that of the cache."""
    return launcher()


@pytest.fixture(scope="session")
def speech(sample):
    return soundfile.read(sample.path, dtype="int16")[0]
