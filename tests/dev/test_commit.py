"""How the build learns its commit, in a small project that uses the same script."""

from pathlib import Path

import pytest

from tests.support.commands import run

ROOT = Path(__file__).resolve().parents[2]
PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(Small NONE)
set(file "${{PROJECT_BINARY_DIR}}/commit.cc")
add_custom_command(OUTPUT "${{file}}" DEPFILE "${{file}}.d" VERBATIM
  COMMAND "${{CMAKE_COMMAND}}" "-DROOT=${{PROJECT_SOURCE_DIR}}" "-DOUTPUT=${{file}}"
          -P "{ROOT}/src/cli/Commit.cmake")
add_custom_command(OUTPUT compiled COMMAND cp "${{file}}" compiled DEPENDS "${{file}}")
add_custom_target(everything ALL DEPENDS compiled)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("PARLEY_COMMIT", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    folder = tmp_path / "a checkout"
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build")
    return folder


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    run(*git, "init")
    run(*git, "commit", "--allow-empty", "--message", "More")
    return run(*git, "rev-parse", "HEAD").stdout[:12]


def built_commit(folder):
    run("ninja", "-C", folder / "build")
    assert "no work to do" in run("ninja", "-C", folder / "build", "-n").stdout
    return (folder / "build/compiled").read_text().split('"')[1]


def test_it_follows_the_checkout(project):
    for _ in range(2):
        assert commit(project) == built_commit(project)
    run("git", "-C", project, "pack-refs", "--all")
    assert commit(project) == built_commit(project)
    (project / ".git").rename(project / "gone")
    assert built_commit(project) == "unknown"


def test_a_copy_does_not_take_the_commit_of_a_repository_around_it(project):
    commit(project.parent)
    assert built_commit(project) == "unknown"


@pytest.mark.parametrize(("given", "built"), [("0123456789ab", "0123456789ab"), ('"x', "unknown")])
def test_a_copy_can_be_told_its_commit(project, monkeypatch, given, built):
    monkeypatch.setenv("PARLEY_COMMIT", given)
    assert built_commit(project) == built
