"""The TLS flags of `transcribe --server` and `bench`, against `parley serve`."""

import json

import pytest

from tests.e2e.server.harness import PATIENCE, Server
from tests.support.certificates import NAME


@pytest.fixture(scope="module")
def address(parley, model_dir, keys):
    flags = ["--model", f"english={model_dir}", "--grpc-use-ssl=true", "--grpc-use-ssl-mutual=true"]
    flags += ["--grpc-server-cert", keys / "server.pem", "--grpc-server-key", keys / "server.key"]
    with Server(parley, *flags, "--grpc-root-cert", keys / "client.pem") as server:
        yield server.address


@pytest.fixture
def flags(address, keys):
    """Gives the flags that the server needs, less those named."""
    needed = {
        "--server": address,
        "--tls-root-cert": keys / "server.pem",
        "--tls-server-name": NAME,
        "--tls-cert": keys / "client.pem",
        "--tls-key": keys / "client.key",
    }
    return lambda *less: [f"{flag}={value}" for flag, value in needed.items() if flag not in less]


def test_transcribe_over_mutual_tls(parley, flags, sample):
    assert parley("transcribe", *flags(), sample.path).stdout.strip() == sample.text


def test_bench_over_mutual_tls(parley, flags, sample):
    briefly = ["--streams=1", "--warmup-secs=0", "--duration-secs=1", f"--timeout-secs={PATIENCE}"]
    done = parley("bench", *flags(), "--tls", *briefly, "--format=json", sample.path)
    (run,) = json.loads(done.stdout)["runs"]
    assert (run["errors"], run["partial_ms"]["count"]) == (0, 4)


@pytest.mark.parametrize(
    ("less", "hint"),
    [
        (["--tls-root-cert"], "--tls-root-cert"),
        (["--tls-server-name"], "--tls-server-name"),
        (["--tls-cert", "--tls-key"], "--tls-cert"),
        (["--tls-root-cert", "--tls-server-name", "--tls-cert", "--tls-key"], "needs --tls:"),
    ],
)
def test_each_flag_is_needed(parley, flags, sample, less, hint):
    done = parley("transcribe", *flags(*less), sample.path, status=1)
    assert "cannot be reached" in done.stderr
    assert hint in done.stderr


def test_a_missing_file_is_named(parley, flags, sample):
    absent = ["--tls-root-cert", "absent.pem"]
    done = parley("bench", *flags("--tls-root-cert"), *absent, sample.path, status=1)
    assert "absent.pem" in done.stderr


def test_flags_that_do_not_go_together(parley):
    assert "need --server" in parley("transcribe", "--tls", "a.wav", status=2).stderr
    for command in ("transcribe", "bench"):
        done = parley(command, "--server=127.0.0.1:1", "--tls-cert=a.pem", "a.wav", status=2)
        assert "--tls-key" in done.stderr
