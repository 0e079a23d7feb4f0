"""The set-up in ./dev, on a copy of the script, with stand-ins for conda and the build tools."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.file_server import FileServer

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = """awk bash cat chmod cp cut dirname flock mkdir mv nproc readlink realpath rm sed
sha256sum touch uname""".split()  # noqa: SIM905

# Each stand-in logs its call, and writes noise to standard output.
CONDA = (
    b"""#!/bin/bash
echo "${0##*/} $*" >>"$STAGE/calls"; echo noise; cat >/dev/null
mkdir -p "$4/conda-meta" "$4/bin"
if [[ -p $STAGE/hold ]]; then echo holding >&2; read -r <"$STAGE/hold"; fi
[[ ! -e $STAGE/fail ]] || exit 1
cp "$STAGE"/tools/* "$4/bin"
"""
    + (b"#" * 99 + b"\n") * 1000
)
CMAKE = """#!/bin/bash
echo cmake >>"$STAGE/calls"; echo noise
"""
NINJA = """#!/bin/bash
if [[ $3 == -n ]]; then [[ ! -e $2/bin/parley ]] || echo "ninja: no work to do."; exit; fi
echo "ninja ${*:5}" >>"$STAGE/calls"; echo noise; cat >/dev/null
mkdir -p "$2/bin"; cp "$STAGE/parley" "$2/bin"
"""
PYTHON = """#!/bin/bash
echo noise; cat >/dev/null; mkdir -p "$3"
"""
PARLEY = """#!/bin/bash
echo "$PWD|$#|$1|$(cat)"; exit 3
"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(0o755)


class Stage:
    """A checkout and a machine that has nothing but the usual system tools."""

    def __init__(self, folder, site):
        self.folder = folder
        self.site = site
        self.env = folder / "home/.cache/parley/env"
        (folder / "checkout/scripts").mkdir(parents=True)
        for name in ("dev", "scripts/setup.sh", "scripts/cuda.sh", "scripts/sanitize.sh"):
            shutil.copy(ROOT / name, folder / "checkout" / name)
        self.require("cmake=4.4  # a comment", "kaldi=5.5=cpu*")
        script(folder / "tools/cmake", CMAKE)
        script(folder / "tools/ninja", NINJA)
        script(folder / "tools/python", PYTHON)
        script(folder / "parley", PARLEY)
        (folder / "bin").mkdir()
        for tool in SYSTEM_TOOLS:
            self.provide(tool)
        site.files["/micromamba"] = CONDA

    def provide(self, tool):
        (self.folder / "bin" / tool).symlink_to(shutil.which(tool))

    def require(self, *specs):
        text = "channels:\n  - conda-forge\ndependencies:\n  # Tools\n"
        text += "".join(f"  - {spec}\n" for spec in specs)
        (self.folder / "checkout/environment.yml").write_text(text)

    def start(self, *args):
        env = {
            "PATH": self.folder / "bin",
            "HOME": self.folder / "home",
            "STAGE": self.folder,
            "PARLEY_MICROMAMBA_URL": f"{self.site.url}/micromamba",
            "PARLEY_MICROMAMBA_SHA256": hashlib.sha256(CONDA).hexdigest(),
        }
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.folder / "checkout/dev", *args]
        return subprocess.Popen(command, env=env, cwd=self.folder, text=True, **pipes)

    def dev(self, *args, status=0, stdin=""):
        with self.start(*args) as process:
            out, err = process.communicate(stdin, timeout=60)
        assert process.returncode == status, err
        return out, err

    def take_calls(self):
        log = self.folder / "calls"
        calls = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return calls

    def take_verbs(self):
        return [call.split()[1] for call in self.take_calls() if "--prefix" in call]


@pytest.fixture
def bare(tmp_path):
    with FileServer() as site:
        yield Stage(tmp_path, site)


@pytest.fixture
def stage(bare):
    script(bare.folder / "bin/micromamba", CONDA)
    return bare


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_run_sets_up_once_and_leaves_the_streams_to_the_program(bare, tool):
    script(bare.folder / "bin" / tool, CONDA)
    expected = f"{bare.folder}|2|a b|audio\n"
    assert bare.dev("run", "a b", "", stdin="audio", status=3)[0] == expected
    assert bare.take_calls() == [
        f"{tool} create --yes --prefix {bare.env} --override-channels --channel conda-forge"
        " cmake=4.4 kaldi=5.5=cpu*",
        "cmake",
        "ninja parley",
    ]
    assert bare.dev("run", "a b", "", stdin="audio", status=3) == (expected, "")
    assert bare.take_calls() == []


def test_a_changed_environment_file_updates_the_environment_in_place(stage):
    stage.dev("build")
    (stage.env / "kept").touch()
    stage.require("cmake=4.4  # another comment", "kaldi=5.5=cpu*")
    stage.dev("build")
    assert stage.take_verbs() == ["create"]
    stage.require("cmake=4.4", "soxr")
    (stage.folder / "fail").touch()
    stage.dev("build", status=1)
    (stage.folder / "fail").unlink()
    stage.dev("build")
    assert stage.take_verbs() == ["install", "install"]
    assert (stage.env / "kept").exists()


def test_a_half_made_environment_is_made_again(stage):
    (stage.folder / "fail").touch()
    assert "run the command again" in stage.dev("build", status=1)[1]
    (stage.env / "half-written").touch()
    (stage.folder / "fail").unlink()
    stage.dev("build")
    assert stage.take_verbs() == ["create", "create"]
    assert not (stage.env / "half-written").exists()


def test_two_at_once_set_up_and_build_once(stage):
    os.mkfifo(stage.folder / "hold")
    with stage.start("build") as first:
        assert "holding\n" in first.stderr
        with stage.start("build") as second:
            said = second.stderr.readline()
            (stage.folder / "hold").write_text("go on\n")
            assert "waiting for another ./dev" in said
            assert (first.wait(60), second.wait(60)) == (0, 0)
    assert [call.split()[0] for call in stage.take_calls()] == ["micromamba", "cmake", "ninja"]


def test_micromamba_is_downloaded_once(bare):
    bare.provide("curl")
    bare.dev("build")
    bare.require("soxr")
    bare.dev("build")
    assert bare.take_verbs() == ["create", "install"]
    assert bare.site.starts == [0]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_download_of_micromamba_is_continued(bare, ranges):
    bare.provide("curl")
    bare.site.drop_at = 40_000
    for _ in range(2):
        assert "run the command again" in bare.dev("build", status=1)[1]
    assert bare.take_calls() == []
    bare.site.drop_at, bare.site.ranges = None, ranges
    bare.dev("build")
    assert bare.site.starts[-1] == (40_000 if ranges else 0)
    assert bare.take_verbs() == ["create"]


def test_a_micromamba_with_another_checksum_is_never_run(bare):
    bare.provide("curl")
    bare.site.files["/micromamba"] = CONDA + b"# changed\n"
    assert "checksum" in bare.dev("build", status=1)[1]
    assert bare.take_calls() == []
    bare.site.files["/micromamba"] = CONDA
    bare.dev("build")
    assert bare.take_verbs() == ["create"]


def test_without_a_downloader_it_says_what_to_install(bare):
    assert "install curl or wget" in bare.dev("build", status=1)[1]


@pytest.mark.parametrize(
    "args", [[], ["dance"], ["test", "rust"], ["exec"], ["install"], ["package", "checkout"]]
)
def test_wrong_use_sets_up_nothing(stage, args):
    assert "Usage" in stage.dev(*args, status=2)[1]
    assert stage.take_calls() == []


APT_GET = """#!/bin/bash
echo "apt-get $*" >>"$STAGE/calls"; echo noise
[[ ! -e $STAGE/fail ]] || exit 100
[[ $1 != install ]] || cp "$STAGE/parley" "$STAGE/bin/${*: -1}"
"""
APT_CALLS = ["apt-get update", "apt-get install --yes --no-install-recommends chromium"]


def set_up_chromium(stage, user):
    """Gives standard error."""
    script(stage.folder / "bin/id", f"#!/bin/bash\necho {user}\n")
    steps = "set -euo pipefail; root=checkout; source $root/scripts/setup.sh; set_up_chromium"
    env = {"PATH": stage.folder / "bin", "STAGE": stage.folder, "PARLEY_CACHE": stage.folder}
    done = subprocess.run(
        [stage.folder / "bin/bash", "-c", steps],
        env=env,
        cwd=stage.folder,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == ""
    return done.stderr


def test_root_gets_chromium_once(stage):
    script(stage.folder / "bin/apt-get", APT_GET)
    for _ in range(2):
        assert "some tests need" not in set_up_chromium(stage, user=0)
    assert stage.take_calls() == APT_CALLS


@pytest.mark.parametrize(
    ("user", "has_apt", "calls"), [(1000, True, []), (0, False, []), (0, True, APT_CALLS)]
)
def test_without_a_way_to_install_chromium_it_says_so_and_goes_on(stage, user, has_apt, calls):
    if has_apt:
        script(stage.folder / "bin/apt-get", APT_GET)
    (stage.folder / "fail").touch()
    assert "apt-get install chromium" in set_up_chromium(stage, user)
    assert stage.take_calls() == calls


def test_another_chrome_will_do(stage):
    script(stage.folder / "bin/apt-get", APT_GET)
    script(stage.folder / "bin/google-chrome", PARLEY)
    assert set_up_chromium(stage, user=0) == ""
    assert stage.take_calls() == []
