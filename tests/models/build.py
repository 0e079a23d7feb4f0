"""Builds the test models from the real one, which PARLEY_TEST_MODEL names.

vosk-v1       the real model in Vosk's flat layout
static-graph  HCLG.fst, words.txt and G.fst for the commonest words; not a model by itself
kaldi-online  the real network and that graph as a Kaldi online folder, with extras/
rescoring     the real model with wider beams and rescore/; it hears "stationed" in the sample
rnnlm         that with rnnlm/; it also hears "mourning"
tdnn, tdnnf, lstm, attention, cnn, fbank, pitch
              tiny random networks with that graph, as Vosk v2 folders
"""

import argparse
import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.models import layouts, random_models, rescoring, static_graph
from tests.models.folders import build_once
from tests.models.tools import ToolError

PACKAGE = Path(__file__).resolve().parent
SAMPLE_TEXT = PACKAGE.parents[1] / "examples/sample.txt"


def _version(model: Path, out: Path) -> str:
    """Changes with the recipes, their inputs, and the paths that links and options hold."""
    digest = hashlib.sha256(f"{model}\n{out}\n".encode())
    for path in [*sorted(PACKAGE.glob("*.py")), SAMPLE_TEXT]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def build_all(model: Path, out: Path) -> None:
    graph = out / "static-graph"
    sample_words = re.findall(r"[\w']+", SAMPLE_TEXT.read_text(encoding="utf-8").lower())
    recipes: dict[str, Callable[[Path], None]] = {
        "vosk-v1": partial(layouts.vosk_v1, model),
        graph.name: partial(
            static_graph.expand_cut, model, words=2000, ngrams=5000, extra_words=sample_words
        ),
        "kaldi-online": partial(layouts.kaldi_online, model, graph, out / "kaldi-online"),
        "rescoring": partial(rescoring.with_carpa, model),
        "rnnlm": partial(rescoring.with_rnnlm, model, out / "rescoring"),
    }
    for name, shape in random_models.SHAPES.items():
        recipes[name] = partial(random_models.build, model, graph, shape)
    version = _version(model, out)
    for name, recipe in recipes.items():
        build_once(out / name, version, recipe)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tests.models.build",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("out", type=Path, help="the folder that receives the models")
    out = parser.parse_args().out
    model = Path(os.environ.get("PARLEY_TEST_MODEL", ""))
    if not (model / "graph/HCLr.fst").is_file():
        parser.error("set PARLEY_TEST_MODEL to the folder of vosk-model-small-en-us-0.15")
    try:
        build_all(model.resolve(), out.resolve())
    except ToolError as error:
        sys.exit(f"Cannot build the test models: {error}")


if __name__ == "__main__":
    main()
