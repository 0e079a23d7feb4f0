"""The speech benchmark: Parley, Vosk and Kaldi on the same recordings, in one run."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from bench import blas, boost, corpus, derived_models, live, memory, stages
from bench.engines import Engine, Kaldi, Vosk
from bench.measurement import measure_engine
from bench.options import (
    DATA,
    PROGRAM,
    ROOT,
    SPEECH_MODEL,
    above_zero,
    add_paths,
    add_report,
    describe_machine,
    positive,
)
from bench.process import BenchError
from bench.report import Findings, Section, Target
from bench.results import ResultFile
from bench.settings import Settings
from bench.streamed import StreamedParley
from tests.models import tools

JSON_VERSION = 2
ENGINES = ("fp32", "int8", "vosk", "kaldi")
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class Part:
    title: str
    description: str
    corpus: str
    engines: Sequence[Engine]
    targets: Sequence[Target] = ()
    first: int | None = None


def _small(settings: Settings, _: Path) -> Part:
    engines = settings.parley(settings.model) + settings.vosk(settings.model)
    description = f"{settings.model.name}: {derived_models.describe_network(settings.model)}."
    if "kaldi" in settings.engines:
        graph = derived_models.expanded_graph(settings.model, settings.cache)
        engines.append(Kaldi(settings.model, graph))
        size = derived_models.describe_graph(graph)
        description += f" Kaldi reads the lookahead graph expanded beforehand ({size})."
    targets = [Target("Vosk", 17, 0.3)]
    return Part("Small English model", description, "librispeech", engines, targets)


def _streamed(settings: Settings, _: Path) -> Part:
    engines: list[Engine] = [
        StreamedParley(settings.program, settings.model),
        Vosk(settings.model, reuse=True),
    ]
    description = f"{settings.model.name}, in chunks of 0.2 s."
    targets = [Target("Vosk", 12)]
    return Part("One stream at a new server", description, "librispeech", engines, targets, 24)


def _large(settings: Settings, _: Path) -> Part:
    model = derived_models.large_model(settings.model, settings.cache)
    engines = settings.parley(model)
    if "kaldi" in settings.engines:
        engines.append(Kaldi(model, model / "graph"))
    network = derived_models.describe_network(model)
    graph = derived_models.describe_graph(model / "graph")
    description = f"A TDNN-F network of {network} and a static graph of {graph}."
    targets = [Target("Kaldi", 6)]
    return Part("Large network, static graph", description, "librispeech", engines, targets)


def _digits(settings: Settings, scratch: Path) -> Part:
    phrases = scratch / "phrases.txt"
    tools.write(phrases, "".join(f"{digit}\n" for digit in DIGITS))
    upsampling = derived_models.allowing_upsampling(settings.model, scratch / "model")
    engines = settings.parley(settings.model, phrases) + settings.vosk(upsampling, phrases)
    description = f"{settings.model.name}, restricted to the ten digits."
    return Part("Digits with a phrase list", description, "digits", engines)


def _measure_part(
    plan: Callable[[Settings, Path], Part], settings: Settings, scratch: Path
) -> Section:
    part = plan(settings, scratch)
    clips = corpus.prepare(settings.data / part.corpus, scratch, settings.first or part.first)
    blank = corpus.blank(scratch)
    seconds = sum(clip.seconds for clip in clips)
    audio = f"{len(clips)} utterances of {part.corpus}, {seconds:.0f} s."
    section = Section(part.title, f"{part.description} {audio}", part.targets)
    kernels = {"Parley": blas.AUTOMATIC}  # Only peers get a search for their best kernels.
    for engine in part.engines:
        print(f"{part.title}: {engine.name}", file=sys.stderr, flush=True)
        try:
            if engine.family not in kernels:
                kernels[engine.family] = settings.blas_kernel or blas.fastest_kernel(
                    engine, clips, blas.kernels()
                )
            kernel = kernels[engine.family]
            section.measurements.append(
                measure_engine(engine, clips, blank, kernel, settings.repeats)
            )
        except BenchError as error:
            section.failures[engine.name] = str(error)
    return section


PARTS: dict[str, Callable[[Settings, Path], Section | Findings]] = {
    "small": partial(_measure_part, _small),
    "streamed": partial(_measure_part, _streamed),
    "large": partial(_measure_part, _large),
    "digits": partial(_measure_part, _digits),
    "stages": stages.measure_stages,
    "live": live.measure_live,
    "memory": memory.measure_memory,
    "boost": boost.measure_boost,
}


def _settings(arguments: argparse.Namespace) -> Settings:
    if arguments.model is None or not (arguments.model / "graph/HCLr.fst").is_file():
        raise BenchError("--model must name the folder of vosk-model-small-en-us-0.15")
    if not arguments.data.is_dir():
        raise BenchError(f"{arguments.data} is not a folder; name the recordings with --data")
    if {"fp32", "int8"} & set(arguments.engines) and not arguments.program.is_file():
        raise BenchError(f"{arguments.program} is missing; run ./dev build")
    return Settings(
        program=arguments.program.resolve(),
        model=arguments.model.resolve(),
        data=arguments.data,
        cache=arguments.cache.resolve(),
        engines=arguments.engines,
        first=arguments.first,
        repeats=arguments.repeats,
        blas_kernel=arguments.blas_kernel,
        live_seconds=arguments.live_seconds,
        long_hours=arguments.long_hours,
        plot=arguments.plot,
    )


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every engine ran. A missed target is a result, not a failure."""
    file = ResultFile(arguments.json, JSON_VERSION, list(PARTS))
    if arguments.report:
        file.print(arguments.parts)
        return True
    settings = _settings(arguments)
    machine = f"{describe_machine()}; Vosk {metadata.version('vosk')}; one thread for each engine."
    print(machine, flush=True)

    def measure(name: str) -> Findings | Section:
        with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
            return PARTS[name](settings, Path(scratch))

    return file.run(arguments.parts, measure, machine)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="fp32 and int8 are Parley")
    add("--first", type=positive, metavar="N", help="use only the first N utterances")
    add("--repeats", type=positive, default=1, metavar="N", help="report the median of N passes")
    add("--blas-kernel", choices=blas.kernels(), help="for the peers (default: the fastest)")
    add("--live-seconds", type=above_zero, default=25, metavar="S", help="each run of live streams")
    add("--long-hours", type=above_zero, default=10, metavar="H", help="the longest file")
    add_report(parser)
    add_paths(
        parser,
        "speech",
        [
            ("--plot", ROOT / "build/bench/live-latency.svg", "the file that receives the plot"),
            PROGRAM,
            SPEECH_MODEL,
            DATA,
            ("--cache", derived_models.default_cache(), "where derived models are kept"),
        ],
    )
