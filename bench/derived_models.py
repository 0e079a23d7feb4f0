"""Models that the benchmark derives from the real one, and keeps in the user's cache folder."""

import os
import re
from pathlib import Path

from bench import widen
from tests.models import layouts, static_graph, tools
from tests.models.folders import build_once, link

# These take minutes to build, so they are rebuilt only when this number or the source changes.
_VERSION = 1
_LARGE_GRAPH_WORDS = 50_000
_LARGE_GRAPH_NGRAMS = 330_000
_LARGE_FRAMES_PER_CHUNK = 51  # As NVIDIA's back end. Kaldi's default of 24 costs Kaldi more.


def default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PARLEY_CACHE") or home / "parley") / "bench-models"


def _version(model: Path) -> str:
    sizes = [(model / name).stat().st_size for name in ("am/final.mdl", "graph/Gr.fst")]
    return f"{_VERSION} {model} {sizes}"


def expanded_graph(model: Path, cache: Path) -> Path:
    """The model's whole graph as HCLG.fst, since Kaldi's decoder cannot compose as it goes."""

    def fill(folder: Path) -> None:
        static_graph.expand(model, model / "graph/Gr.fst", folder)

    return build_once(cache / "expanded-graph", _version(model), fill)


def large_model(model: Path, cache: Path) -> Path:
    """A Vosk v2 folder with a large network and a static graph."""

    def fill(folder: Path) -> None:
        for name in ("ivector", "conf/mfcc.conf", layouts.WORD_BOUNDARIES):
            link(model / name, folder / name)
        options = tools.read_options(model / "conf/model.conf")
        options["frames-per-chunk"] = str(_LARGE_FRAMES_PER_CHUNK)
        tools.write_options(folder / "conf/model.conf", options)
        (folder / "am").mkdir()
        widen.widen(model / "am/final.mdl", folder / "am/final.mdl", widen.Shape())
        static_graph.expand_cut(
            model, folder / "graph", words=_LARGE_GRAPH_WORDS, ngrams=_LARGE_GRAPH_NGRAMS
        )

    return build_once(cache / "large", _version(model), fill)


def allowing_upsampling(model: Path, folder: Path) -> Path:
    """The same model with the option without which Vosk refuses 8 kHz audio."""
    for name in ("am", "conf/model.conf", "graph", "ivector"):
        link(model / name, folder / name)
    options = tools.read_options(model / "conf/mfcc.conf") | {"allow-upsample": "true"}
    tools.write_options(folder / "conf/mfcc.conf", options)
    return folder


def _count(pattern: str, report: bytes) -> float:
    return float(re.findall(pattern, report.decode())[0])


def describe_network(model: Path) -> str:
    report = tools.run("nnet3-am-info", model / "am/final.mdl")
    return f"{_count(r'num-parameters: (\d+)', report) / 1e6:.1f}M parameters"


def describe_graph(graph: Path) -> str:
    report = tools.run("fstinfo", "--info_type=long", "--test_properties=false", graph / "HCLG.fst")
    return f"{_count(r'# of arcs +(\d+)', report) / 1e6:.1f}M arcs"
