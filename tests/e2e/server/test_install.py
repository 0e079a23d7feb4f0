"""What `cmake --install` leaves."""

import os

import pytest

from tests.e2e.conftest import ROOT
from tests.e2e.installed import (
    BINARIES,
    build_outside,
    build_tool,
    check_outside,
    dynamic_section,
    run_path,
)
from tests.support.commands import run


@pytest.fixture(scope="module")
def prefix(parley, tmp_path_factory):
    """Moved after the install, since it must not remember where it was put."""
    first = tmp_path_factory.mktemp("install") / "first"
    run("cmake", "--install", parley.path.parents[1], "--prefix", first)
    return first.rename(first.with_name("moved"))


def test_the_program_runs(prefix, model_dir, sample):
    done = run(prefix / "bin/parley", "transcribe", "--model", model_dir, sample.path)
    assert done.stdout.strip() == sample.text


@pytest.mark.unsanitized
def test_an_outside_project_links_the_engines_and_the_client(
    prefix, tmp_path, model_dir, server, speech, sample
):
    program = build_outside(tmp_path, prefix, os.environ["PARLEY_ENV"])
    assert f"{ROOT}/" not in (tmp_path / "build/build.ninja").read_text()
    check_outside(program, model_dir, server, speech, sample.text)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("find_package(Parley 0.1 REQUIRED COMPONENTS Server)", "No component Server"),
        ("find_package(Parley 0.0 REQUIRED)", "compatible"),
        ("set(CMAKE_CXX_COMPILER_VERSION 12.2)\nfind_package(Parley REQUIRED)", "needs GCC 14"),
    ],
)
def test_find_package_says_why_it_refuses(prefix, tmp_path, lines, cause):
    project = "cmake_minimum_required(VERSION 3.25)\nproject(Wrong CXX)\n"
    (tmp_path / "CMakeLists.txt").write_text(project + lines)
    flags = ["--toolchain", ROOT / "cmake/Toolchain.cmake", f"-DParley_ROOT={prefix}"]
    done = run("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *flags, status=1)
    assert cause in done.stderr


@pytest.mark.parametrize("name", BINARIES)
def test_libraries_are_sought_only_in_the_environment(prefix, name):
    assert set(run_path(prefix / name)) == {f"{os.environ['PARLEY_ENV']}/lib"}


@pytest.mark.unsanitized
def test_the_engines_need_no_grpc_and_export_only_their_own_names(prefix):
    library = prefix / "lib/libparley.so"
    assert "grpc" not in dynamic_section(library)
    names = run(build_tool("nm"), "-DC", "--defined-only", library).stdout.splitlines()
    assert names and all("parley::" in name for name in names)
