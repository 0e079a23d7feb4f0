"""Help, the version and wrong use."""

import os
import re
from pathlib import Path

import pytest


def test_the_version_reports_the_build(parley):
    first, *lines = parley("--version").stdout.splitlines()
    assert re.fullmatch(r"parley \d+\.\d+\.\d+", first)
    facts = dict(line.split(": ") for line in lines)
    assert re.fullmatch(r"[0-9a-f]{12,}|unknown", facts["commit"])
    assert re.fullmatch(r"\w+ [\d.]+", facts["compiler"])
    libraries = dict(each.rsplit(" ", 1) for each in facts["libraries"].split(", "))
    records = Path(os.environ["PARLEY_ENV"], "conda-meta")
    packages = {"Highway": "libhwy", "ONNX Runtime": "onnxruntime-cpp", "gRPC": "libgrpc"}
    assert len(libraries) == 6
    for name, version in libraries.items():
        assert list(records.glob(f"{packages.get(name, name.lower())}-{version}-*.json")), name


def test_the_version_reports_the_kernels_in_use(parley):
    report = parley("--version", env={"ONEDNN_MAX_CPU_ISA": "SSE41"}).stdout
    flags = Path("/proc/cpuinfo").read_text().split()
    highway = "AVX3" if "avx512bw" in flags else "AVX2" if "avx2" in flags else "SSE2"
    assert report.endswith(f"\ncpu: Highway {highway}, oneDNN sse41\n")


def test_help(parley):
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
