"""The wheel in dist/, in new environments. `./dev test wheel` builds it and runs this folder."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.wheel.backend import stem
from scripts.wheel.elf import Elf
from tests.e2e.conftest import ROOT, Program
from tests.e2e.server.harness import Server
from tests.e2e.server.wire import fetch
from tests.support import recordings
from tests.support.commands import run
from tests.support.folders import folder_in
from tests.support.spoken import plain_words

ENV = Path(os.environ["PARLEY_ENV"])
NEIGHBOURS = Path(os.environ["PARLEY_NEIGHBOURS_PYTHON"])
PYTHONS = [os.environ["PARLEY_PYTHON_3_10"], os.environ["PARLEY_PYTHON_3_11"], sys.executable]
EVERYTHING = """
import sys, parley
speech, language, voice = sys.argv[1:]
said = parley.Synthesizer(voice).speak("The morning train leaves the station.")
assert "station" in parley.transcribe(said.encode("mp3"), model=speech).text
session = parley.Engine(language).session()
assert "Paris" in session.generate("Capital of France?", temperature=0).text
try:
    parley.Recognizer(speech, kaldi_options={"beam": "wide"})  # Kaldi throws, through its libraries
except ValueError:
    print(open("/proc/self/maps").read())
"""


@pytest.fixture(scope="session")
def wheel():
    [path] = ROOT.glob(f"dist/{stem()}-*.whl")
    return path


@pytest.fixture(scope="session")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", folder, wheel)
    return folder


@pytest.fixture(scope="session")
def models(model_dir, voice_file):
    return [model_dir, folder_in("PARLEY_TEST_LLM"), voice_file]


def install(python, folder, *what):
    run(python, "-m", "venv", folder)
    # The tests have an empty cache, but ./dev needs the user's.
    run(folder / "bin/pip", "install", "--no-index", *what, PARLEY_CACHE=ENV.parent)
    return folder / "bin"


@pytest.mark.parametrize("python", PYTHONS)
def test_each_python_runs_it_with_its_own_libraries_alone(wheel, models, tmp_path, python):
    programs = install(python, tmp_path, wheel)
    maps = run(programs / "python", "-c", EVERYTHING, *models).stdout
    loaded = {Path(path) for path in re.findall(r"/\S+\.so\S*", maps)}
    own = {path.name.removeprefix("parley-") for path in loaded if path.is_relative_to(tmp_path)}
    assert len(own) > 50
    assert not [path for path in loaded if re.match(r"lib(stdc|kaldi|av|absl|parley)", path.name)]
    assert not [name for name in own if re.match(r"lib(X11|cairo|aom|grpc)", name)]


def test_the_program_transcribes_and_serves_the_console(
    wheel, default_parts, sample, model_dir, tmp_path
):
    program = Program(install(sys.executable, tmp_path, wheel) / "parley")
    assert plain_words(program("transcribe", sample.path, env=default_parts).stdout) == sample.text
    with Server(program, "--model", model_dir) as server:
        assert b"<title>Parley" in fetch(server.http_address, "/").body


@pytest.mark.parametrize(
    ("container", "video"),
    [("flv", "libsvtav1"), ("flv", "libvpx-vp9"), ("mpegts", "libopenh264"), ("webm", "libvpx")],
)
def test_videos_need_none_of_the_libraries_left_out(unpacked, model_dir, container, video):
    picture = ("-f", "lavfi", "-i", "color=d=3:s=64x64:r=5")
    sound = "libopus" if container == "webm" else "aac"
    file = recordings.ffmpeg(
        *picture, *recordings.SPOKEN, "-c:v", video, "-c:a", sound, "-f", container
    )
    done = Program(unpacked / "parley/bin/parley")(
        "transcribe", "--model", model_dir, "-", stdin=file
    )
    assert (done.stdout.strip(), done.stderr) == (recordings.SENTENCE, "")


@pytest.mark.parametrize(
    "imports", ["parley, torch, onnxruntime, grpc", "torch, onnxruntime, grpc, parley"]
)
def test_it_works_beside_other_native_packages(unpacked, models, imports):
    theirs = """
assert torch.ones(300, 300).matmul(torch.ones(300, 300)).sum() == 300**3
from onnxruntime.datasets import get_example
session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"))
assert session.run(None, {"x": torch.zeros(3, 4, 5).numpy()})[0].sum() == 30
from concurrent.futures import ThreadPoolExecutor
server = grpc.server(ThreadPoolExecutor(1))
port = server.add_insecure_port("127.0.0.1:0")
server.start()
grpc.channel_ready_future(grpc.insecure_channel(f"127.0.0.1:{port}")).result(60)
server.stop(0)
"""
    tensor = """
samples = torch.tensor(said.samples)[None]
assert "station" in parley.transcribe(samples, sample_rate=said.sample_rate, model=speech).text
"""
    code = f"import {imports}{theirs}{EVERYTHING}{tensor}{theirs}"
    assert "libtorch" in run(NEIGHBOURS, "-c", code, *models, PYTHONPATH=unpacked).stdout


def test_it_is_a_small_manylinux_wheel_with_its_licences(wheel, unpacked):
    assert wheel.stat().st_size < 150e6
    report = " ".join(run(NEIGHBOURS, "-m", "auditwheel", "show", wheel).stdout.split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', report)[1]) <= 28, report
    names = "\n".join(zipfile.ZipFile(wheel).namelist())
    for work in ("ffmpeg", "kaldi", "libstdcxx", "nanobind", "rust-tokenizers", "silero-vad"):
        assert f".dist-info/licenses/{work}/" in names
    for library in unpacked.glob("parley/lib/*"):
        assert os.fsencode(ENV) not in Elf(library).data


def test_type_checkers_see_its_types(unpacked, tmp_path):
    (tmp_path / "use.py").write_text(
        "import parley\n"
        "start: str = parley.transcribe('a.wav').words[0].start\n"
        "parley.Engine().session().generate('Hi', max_tokenz=1)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    env = os.environ | {"PYTHONPATH": str(unpacked)}
    found = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert set(re.findall(r"(\S+): error", found)) == {"use.py:2", "use.py:3"}, found


def test_pip_builds_the_same_from_the_checkout(unpacked, tmp_path):
    install(sys.executable, tmp_path, ROOT)
    [built] = tmp_path.glob("lib/*/site-packages/parley")
    run("diff", "--recursive", "--exclude=__pycache__", built, unpacked / "parley")
