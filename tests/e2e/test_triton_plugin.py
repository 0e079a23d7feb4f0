"""libtriton_kaldi.so as the dynamic loader sees it."""

import re
import subprocess

import pytest


@pytest.fixture
def plugin(parley):
    return parley.path.parents[1] / "backends/kaldi/libtriton_kaldi.so"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def symbols(library, kind):
    listing = output_of("x86_64-conda-linux-gnu-nm", "--dynamic", "-j", kind, library)
    return set(listing.split())


def test_only_the_entry_points_are_exported(plugin):
    stages = [
        f"{of}{stage}"
        for of in ("", "Model", "ModelInstance")
        for stage in ("Initialize", "Finalize")
    ]
    expected = {f"TRITONBACKEND_{name}" for name in [*stages, "ModelInstanceExecute"]}
    assert symbols(plugin, "--defined-only") == expected


def test_neither_it_nor_its_libraries_link_grpc_or_protobuf(parley, plugin):
    def clashing(binary):
        libraries = output_of("ldd", binary)
        assert "libkaldi-base" in libraries and "not found" not in libraries
        return re.findall(r"^\s*lib(grpc|gpr|upb|protobuf|tritonserver)", libraries, re.MULTILINE)

    assert clashing(plugin) == []
    assert {"grpc", "protobuf"} <= set(clashing(parley))
    assert not re.search("grpc|protobuf", output_of("x86_64-conda-linux-gnu-nm", "-j", plugin))


@pytest.mark.unsanitized
def test_it_leaves_only_tritons_functions_to_its_host(plugin):
    unresolved = re.findall(r"undefined symbol: (\S+)", output_of("ldd", "-r", plugin))
    assert "TRITONBACKEND_RequestRelease" in unresolved
    assert [name for name in unresolved if not re.match("TRITON(BACKEND|SERVER)_", name)] == []
