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


def help_sections(parley, command):
    """The flags under each heading of a command's help, in order, each with its text."""
    sections = {}
    for heading, body in re.findall(
        r"^(\S.*):\n((?: .*\n)+)", parley(*command.split(), "--help").stdout, re.M
    ):
        entries = re.findall(r"^ {2,10}(?:-h, +)?(--[\w-]+)(.*\n(?: {11}.*\n)*)", body, re.M)
        if entries:
            sections[heading] = {flag: " ".join(text.split()) for flag, text in entries}
    return sections


@pytest.mark.parametrize(
    ("command", "common"),
    [
        ("transcribe", {"--model", "--format", "--live", "--server"}),
        ("serve", {"--model", "--host", "--http-port", "--grpc-port", "--api-key-file"}),
        ("chat", {"--model", "--system", "--temperature", "--server"}),
        ("talk", {"--model", "--speech-model", "--server"}),
        ("bench", {"--server", "--model", "--streams"}),
        ("pull", {"--help"}),
        ("models remove", {"--help"}),
    ],
)
def test_help_puts_each_flag_in_a_short_group_and_the_common_ones_first(parley, command, common):
    sections = help_sections(parley, command)
    assert next(iter(sections)) == "Common options"
    assert common <= sections["Common options"].keys()
    assert "OPTIONS" not in sections  # where the parser puts a flag that has no group
    assert "--log-level" in sections["Logging"]
    assert max(len(flags) for flags in sections.values()) <= 12


@pytest.mark.parametrize(
    ("command", "flag", "notes"),
    [
        ("transcribe", "--alternatives", "(0 to 100; default: 0)"),
        ("transcribe", "--endpoint-silence-ms", "(1 to 60000; default: the model's)"),
        ("serve", "--max-request-bytes", "(default: 268435456, which is 256 MiB)"),
        ("serve", "--idle-timeout-secs", "default: 60, or 1800 for a language model)"),
        ("serve", "--allow-http", "(default: on; --allow-http=false turns it off)"),
        ("serve", "--wyoming-language", "(may be repeated; default: en)"),
        ("chat", "--temperature", "(0 to 100; default: 0.3)"),
        ("bench", "--server", "(default: 127.0.0.1:8001)"),
    ],
)
def test_help_gives_ranges_and_defaults(parley, command, flag, notes):
    (text,) = [flags[flag] for flags in help_sections(parley, command).values() if flag in flags]
    assert text.endswith(notes)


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
