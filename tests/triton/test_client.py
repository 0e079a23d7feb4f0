"""Parley's C++ client against a real Triton, which serves the example models."""

import os
import re
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as stock

from tests.e2e.server.harness import PATIENCE, tensor
from tests.triton.example_repository import write_examples
from tests.triton.process import run_triton


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    repository = write_examples(tmp_path_factory.mktemp("examples"))
    flags = ["--model-control-mode=explicit", "--load-model=*"]
    scratch = tmp_path_factory.mktemp("triton")
    with run_triton(scratch, repository, flags=flags, with_cancellations=True) as running:
        yield running


def test_the_conformance_suite_passes(parley, triton):
    done = subprocess.run(
        [parley.path.with_name("parley_client_conformance")],
        env=os.environ | {"PARLEY_CLIENT_SERVER": triton.address},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"PASSED +\] (\d+) tests", done.stdout)[1]) >= 14
    assert "SKIPPED" not in done.stdout


@pytest.mark.parametrize(
    ("model", "sequence", "expected"),
    [("simple_dyna_sequence", 100, [2, 2, 103]), ("simple_string_dyna_sequence", "20", [1, 3, 26])],
)
def test_the_example_sequences(triton, model, sequence, expected):
    with stock.InferenceServerClient(triton.address) as client:
        results = [
            client.infer(
                model,
                [tensor("INPUT", np.array([[value]], np.int32))],
                sequence_id=sequence,
                sequence_start=value == 1,
                sequence_end=value == 3,
            )
            for value in (1, 2, 3)
        ]
    assert [result.as_numpy("OUTPUT").item() for result in results] == expected


def test_the_example_versions(triton):
    inputs = [tensor(f"INPUT{i}", np.full((1, 16), 5 - 2 * i, np.int32)) for i in (0, 1)]
    with stock.InferenceServerClient(triton.address) as client:
        results = [client.infer("onnx_int32_int32_int32", inputs, version) for version in "123"]
    assert [result.as_numpy("OUTPUT0")[0, 0] for result in results] == [8, 2, 2]
