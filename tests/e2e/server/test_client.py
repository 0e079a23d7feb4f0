"""The C++ client against the real server, and as an installed package."""

import os
import shlex
from pathlib import Path

import pytest

from tests.e2e.conftest import ROOT
from tests.e2e.server.harness import Server
from tests.fixtures import models
from tests.support.commands import run

EXAMPLE = ROOT / "client/examples"
TOOLCHAIN = ("-G", "Ninja", "--toolchain", ROOT / "cmake/Toolchain.cmake")


@pytest.fixture(scope="module")
def programs(parley):
    return parley.path.parent


@pytest.fixture(scope="module")
def prefix(programs, tmp_path_factory):
    """Moved after the install, since a package must not remember where it was put."""
    first = tmp_path_factory.mktemp("install") / "first"
    run("cmake", "--install", programs.parent, "--component", "ParleyClient", "--prefix", first)
    return first.rename(first.with_name("moved"))


def test_the_conformance_suite_passes(programs, tmp_path):
    models.write_all(tmp_path)
    flags = ["--model-repository", tmp_path, "--allow-client-shm=true"]
    flags += ["--model-control-mode", "explicit", "--load-model", "*"]
    with Server(programs / "parley_fixture_server", *flags) as server:
        done = run(programs / "parley_client_conformance", PARLEY_CLIENT_SERVER=server.address)
    assert "[       OK ] Conformance.Infer" in done.stdout


def test_the_example_shows_words_as_they_come(programs, server, speech, sample):
    done = run(programs / "client_example", server.address, stdin=speech.tobytes())
    assert done.stdout.strip() == sample.text
    assert "so far: the morning" in done.stderr


def test_the_example_takes_silence_and_names_a_missing_model(programs, server):
    assert run(programs / "client_example", server.address).stdout == "\n"
    done = run(programs / "client_example", server.address, "absent", status=1)
    assert "NOT_FOUND" in done.stderr and "absent" in done.stderr


@pytest.mark.unsanitized
def test_find_package(prefix, tmp_path, server, speech, sample):
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, *TOOLCHAIN, f"-DParleyClient_ROOT={prefix}")
    run("cmake", "--build", tmp_path)
    done = run(tmp_path / "client_example", server.address, stdin=speech.tobytes())
    assert done.stdout.strip() == sample.text


@pytest.mark.unsanitized
def test_pkg_config(prefix, tmp_path, server, speech, sample):
    env = Path(os.environ["PARLEY_ENV"])
    folders = f"{next(prefix.glob('*/pkgconfig'))}:{env}/lib/pkgconfig"
    # To the environment's pkgconf its folders are the system's, but not to its compiler.
    query = ["--keep-system-cflags", "--keep-system-libs", "--cflags", "--libs", "parley-client"]
    flags = run("pkgconf", *query, PKG_CONFIG_LIBDIR=folders).stdout
    messages = tmp_path / "messages.cc"
    messages.write_text("#include <parley/client/messages.h>\ninference::ModelConfig config;\n")
    sources = [EXAMPLE / "transcribe.cc", messages]
    compiler = next(env.glob("bin/*-conda-linux-gnu-g++"))
    own = ["-std=c++17", "-DNDEBUG", f"-Wl,-rpath,{env}/lib", "-o", tmp_path / "example"]
    run(compiler, *own, *sources, *shlex.split(flags))
    done = run(tmp_path / "example", server.address, stdin=speech.tobytes())
    assert done.stdout.strip() == sample.text


def test_it_configures_alone_and_needs_nothing_of_the_server(tmp_path):
    """`./dev test sanitize` also compiles it that way."""
    run("cmake", "-S", ROOT / "client", "-B", tmp_path, *TOOLCHAIN)
    inputs = run("ninja", "-C", tmp_path, "-t", "inputs", "all").stdout.split()
    ours = [Path(name).relative_to(ROOT) for name in inputs if Path(name).is_relative_to(ROOT)]
    assert {path.parts[0] for path in ours} == {"client", "proto"}
