"""What `./dev package PREFIX` leaves."""

import json
import os
import re
from pathlib import Path

import pytest
from tritonclient.grpc import InferenceServerClient

from tests.e2e.installed import BINARIES, build_outside, check_outside, run_path
from tests.e2e.server.harness import MODEL, Server, Stream
from tests.support.commands import run
from tests.triton.process import run_triton

GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so")


def test_it_is_this_build(packaged, parley):
    theirs, ours = (program("--version").stdout.splitlines() for program in (packaged, parley))
    assert theirs[:3] == ours[:3]


def test_it_transcribes_the_sample(packaged, model_dir, whisper_dir, sample):
    assert packaged("transcribe", "--model", model_dir, sample.path).stdout.strip() == sample.text
    assert "morning" in packaged("transcribe", "--model", whisper_dir, sample.path).stdout


@pytest.mark.parametrize("name", BINARIES)
def test_every_library_but_glibc_comes_from_the_new_environment(prefix, name):
    assert all(folder.startswith("$ORIGIN") for folder in run_path(prefix / name))
    found = re.findall(r"(\S+) => (\S+)", run("ldd", prefix / name).stdout)
    others = [Path(path).resolve() for library, path in found if not GLIBC.search(library)]
    assert others and all(path.is_relative_to(prefix) for path in others), others


def test_the_libraries_have_the_flavours_that_parley_is_tested_with(prefix):
    def flavour(env, package):
        (record,) = Path(env, "conda-meta").glob(f"{package}-[0-9]*.json")
        return re.findall("cpu|lgpl|openblas|threadpool", json.loads(record.read_text())["build"])

    for package in ("ffmpeg", "kaldi", "libarchive", "libblas", "onednn", "onnxruntime-cpp"):
        assert flavour(prefix, package) == flavour(os.environ["PARLEY_ENV"], package) != []


def test_an_outside_project_builds_against_it_alone(
    prefix, packaged, tmp_path, model_dir, speech, sample
):
    program = build_outside(tmp_path, prefix)
    with Server(packaged, "--model", model_dir) as server:
        check_outside(program, model_dir, server, speech, sample.text)


def test_triton_runs_its_plug_in(prefix, tmp_path, model_dir, speech, sample):
    model = tmp_path / "models" / MODEL
    model.mkdir(parents=True)
    (model / "1").symlink_to(model_dir)
    (model / "config.pbtxt").write_text('backend: "kaldi"')
    backends = [prefix / "lib/parley/backends/kaldi"]
    preload = {"LD_PRELOAD": f"{prefix}/lib/libstdc++.so.6"}
    with (
        run_triton(tmp_path, model.parent, backends, env=preload) as triton,
        InferenceServerClient(triton.address) as client,
    ):
        assert Stream(client, MODEL, None).ask(speech, start=True, end=True).text == sample.text


def test_systemd_accepts_the_unit_and_finds_it_confined(prefix, tmp_path):
    unit = tmp_path / "parley.service"
    text = (prefix / "share/parley/parley.service").read_text()
    unit.write_text(text.replace("/opt/parley", str(prefix)))
    # It only warns of a setting that it does not know.
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
