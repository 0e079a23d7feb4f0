"""The package on emulated processors, where an instruction that they lack ends the program."""

import os
import shutil

import pytest

from tests.e2e.server.harness import MODEL, Server

# QEMU's models, and the kernels that they should get.
KERNELS = {"Haswell": "Highway AVX2, oneDNN avx2", "Nehalem": "Highway SSE2, oneDNN sse41"}


@pytest.fixture(params=KERNELS)
def processor(request):
    return request.param


@pytest.fixture
def emulated(launcher, processor):
    qemu = shutil.which("qemu-x86_64")
    assert qemu, "install qemu-x86_64; on Debian it is in qemu-user"
    return launcher(f"{qemu} -cpu {processor}")


def test_the_version_names_the_kernels(emulated, processor):
    assert f"\ncpu: {KERNELS[processor]}\n" in emulated("--version").stdout


def test_it_serves_speech(emulated, model_dir, sample):
    with Server(emulated, "--threads", 1, "--model", f"{MODEL}={model_dir}") as server:
        assert server.infer(sample.path.read_bytes()).text == sample.text


def test_it_generates_with_the_weights_that_this_processor_cached(emulated, packaged):
    chat = ["chat", "--model", os.environ["PARLEY_TEST_LLM"], "--threads", 1, "--temperature", 0]
    chat += ["--system", "Be brief.", "--max-tokens", 8, "What is the capital of France?"]
    for program in (packaged, emulated):
        assert "Paris" in program(*chat).stdout
