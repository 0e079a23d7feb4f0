"""Looks at an installed Parley, and builds tests/outside against it as a user would."""

import os
import re
import shutil
from pathlib import Path

from tests.e2e.conftest import ROOT
from tests.support.commands import run

BINARIES = ["bin/parley", "lib/libparley.so", "lib/parley/backends/kaldi/libtriton_kaldi.so"]


def build_tool(name):
    return Path(os.environ["PARLEY_ENV"], f"bin/x86_64-conda-linux-gnu-{name}")


def dynamic_section(binary):
    return run(build_tool("readelf"), "--dynamic", binary, LC_ALL="C").stdout


def run_path(binary):
    """The folders in which it seeks its libraries."""
    return re.search(r"Library r(?:un)?path: \[(.*)\]", dynamic_section(binary))[1].split(":")


def build_outside(folder, *prefixes):
    """Gives the program. CMake may find packages in the prefixes and nowhere else."""
    source = shutil.copytree(ROOT / "tests/outside", folder / "outside")
    settings = {
        "CMAKE_CXX_COMPILER": build_tool("g++"),
        "CMAKE_MAKE_PROGRAM": shutil.which("ninja"),
        "CMAKE_PREFIX_PATH": ";".join(map(str, prefixes)),
        "CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF",
        "CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH": "OFF",
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-G", "Ninja", "-S", source, "-B", folder / "build", *flags)
    run("cmake", "--build", folder / "build")
    return folder / "build/here_and_there"


def check_outside(program, model_dir, server, samples, text):
    output = run(program, model_dir, server.address, stdin=samples.tobytes()).stdout
    here, there, refusal = output.splitlines()
    assert here == there == text
    assert "config.json" in refusal
