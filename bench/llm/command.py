"""./dev bench llm"""

import argparse
import os
import tempfile
from pathlib import Path

from bench import derived_models, results
from bench.llm import media, own_speed, quality, speed
from bench.llm.workers import Setup
from bench.options import ROOT, add_paths, add_report, describe_machine, positive
from bench.process import BenchError, warm

JSON_VERSION = 1
PARTS = {
    "decode": speed.decode,
    "prefill": speed.prefill,
    "long": speed.long_prompt,
    "sessions": speed.sessions,
    "prefix": speed.prefix,
    "perplexity": quality.perplexity,
    "idle": own_speed.idle,
    "lookup": own_speed.lookup,
    "draft": own_speed.draft,
    "load": speed.load,
    "media": media.encoder,
}


def _setup(arguments: argparse.Namespace, scratch: Path) -> Setup:
    cores = len(os.sched_getaffinity(0))
    threads = sorted(set(arguments.threads or [1, cores]))
    if threads[-1] > cores:
        raise BenchError(f"--threads can be at most {cores}, the number of cores")
    if arguments.model is None or not (arguments.model / "config.json").is_file():
        raise BenchError("--model must name a checkpoint's folder, with a config.json")
    if arguments.text and not arguments.text.is_file():
        raise BenchError(f"there is no file {arguments.text}")
    if arguments.peer_python is None and arguments.parts != ["media"]:
        raise BenchError("name llama.cpp's Python with --peer-python, or run ./dev bench llm")
    return Setup(
        programs=arguments.programs.absolute(),
        peer_python=arguments.peer_python and arguments.peer_python.absolute(),
        model=arguments.model.absolute(),
        large_model=arguments.large_model and arguments.large_model.absolute(),
        media_model=arguments.media_model and arguments.media_model.absolute(),
        media=arguments.media.absolute(),
        text=arguments.text,
        cache=arguments.cache.absolute(),
        scratch=scratch,
        threads=threads,
        repeats=arguments.repeats,
        perplexity_tokens=arguments.perplexity_tokens,
    )


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every part ran. A missed target is a result, not a failure."""
    file = results.ResultFile(arguments.json, JSON_VERSION, list(PARTS))
    if arguments.report:
        file.print(arguments.parts)
        return True
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
        setup = _setup(arguments, Path(scratch))
        peer = f"; {setup.describe_peer()}" if setup.peer_python else ""
        machine = f"{describe_machine()}{peer}."
        print(machine, flush=True)
        warm(setup.model)
        return file.run(arguments.parts, lambda name: PARTS[name](setup), machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add, env = parser.add_argument, os.environ.get
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    add("--threads", nargs="+", type=positive, metavar="N", help="default: 1, and all cores")
    add("--repeats", type=positive, default=3, metavar="N", help="report the median of N runs")
    add("--perplexity-tokens", type=positive, default=3072, metavar="N")
    add_report(parser)
    add_paths(
        parser,
        "llm",
        [
            ("--model", env("PARLEY_TEST_LLM"), "the folder of a Llama checkpoint"),
            ("--large-model", env("PARLEY_TEST_LLM_LARGE"), "a larger one of its vocabulary"),
            ("--media-model", env("PARLEY_TEST_VLM"), "a checkpoint that takes images or audio"),
            ("--media", ROOT / "tests/media/images/large.jpg", "an image or a clip for it"),
            ("--text", None, "UTF-8 text for the perplexity, instead of Python's reference"),
            ("--programs", ROOT / "build/bin", "the folder of llm_driver and machine_limits"),
            ("--peer-python", env("PARLEY_LLAMA_PYTHON"), "a Python that has llama-cpp-python"),
            (
                "--cache",
                derived_models.default_cache() / "gguf",
                "where llama.cpp's files are kept",
            ),
        ],
    )
