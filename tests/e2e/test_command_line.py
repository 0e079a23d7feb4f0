"""Help, the version and wrong use."""

import re

import pytest


def test_version_and_help(parley):
    assert re.fullmatch(r"parley \d+\.\d+\.\d+\n", parley("--version").stdout)
    assert "transcribe" in parley("--help").stdout
    assert "--precision" in parley("transcribe", "--help").stdout


def test_it_runs_with_no_environment(parley):
    assert parley("--version", env={"PATH": "", "LD_LIBRARY_PATH": ""}).stdout.startswith("parley")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "transcribe"),
        (["dance"], "dance"),
        (["pull"], "SOURCE"),
        (["models", "remove"], "NAME"),
        (["transcribe"], "FILE"),
        (["transcribe", "a.wav", "--colour"], "--colour"),
        (["transcribe", "a.wav", "--format", "doc"], "text, json, ctm"),
        (["transcribe", "a.wav", "--precision", "fp64"], "fp32, int8"),
        (["transcribe", "a.wav", "--threads", "0"], "from 1 to 1024"),
        (["transcribe", "a.wav", "--threads", "two"], '"two"'),
        (["transcribe", "a.wav", "--beam", "nan"], "--beam"),
        (["transcribe", "a.wav", "--model"], "--model"),
        (["transcribe", "-", "-"], "only once"),
        (["transcribe", "a.wav", "b.wav", "--format", "srt"], "--output-dir"),
        (["transcribe", "a.wav", "--alternatives", "2"], "--format json"),
        (["transcribe", "wav.scp", "--live"], "one recording"),
        (["transcribe", "-", "--live", "--format", "lattice"], "--live"),
        (["transcribe", "-", "--encoding", "mulaw"], "--sample-rate"),
        (["transcribe", "-", "--sample-rate", "16"], "from 1000"),
        (["transcribe", "a.wav", "--server", "127.0.0.1:1", "--beam", "9"], "parley serve"),
        (["transcribe", "a.wav", "--server", "127.0.0.1:1", "--second-pass", "x"], "parley serve"),
        (["transcribe", "a.wav", "--beam-size", "9"], "from 1 to 8"),
        (["transcribe", "a.wav", "--prompt", "caf\udce9"], "UTF-8"),
    ],
)
def test_wrong_use_gives_status_2(parley, args, cause):
    result = parley(*args, status=2)
    assert result.stdout == ""
    assert cause in result.stderr
