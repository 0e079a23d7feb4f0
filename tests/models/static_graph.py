"""Expands a lookahead graph into a static HCLG."""

from collections.abc import Iterable
from pathlib import Path

from tests.models import tools
from tests.models.language_model import LanguageModel, read_words


def expand(model: Path, grammar: Path, folder: Path) -> None:
    """Writes HCLG.fst and words.txt for the model's HCLr and a grammar with its word labels."""
    graph = model / "graph"
    steps = [folder / "composed.fst", folder / "clean.fst"]
    tools.run("fstcompose", graph / "HCLr.fst", grammar, steps[0])
    tools.run("fstrmsymbols", graph / "disambig_tid.int", steps[0], steps[1])
    tools.run("fstconvert", "--fst_type=const", steps[1], folder / "HCLG.fst")
    for step in steps:
        step.unlink()
    words = sorted(read_words(graph / "Gr.fst").items(), key=lambda item: item[1])
    tools.write(folder / "words.txt", "".join(f"{word} {label}\n" for word, label in words))


def expand_cut(
    model: Path, folder: Path, *, words: int, ngrams: int, extra_words: Iterable[str] = ()
) -> None:
    """As `expand`, with the model's own grammar cut to its commonest words and n-grams."""
    source = model / "graph" / "Gr.fst"
    labels = read_words(source)
    full = LanguageModel.read(source)
    vocabulary = full.commonest_words(words) | {labels[w] for w in extra_words if w in labels}
    (folder / "G.fst").write_bytes(full.cut(vocabulary, ngrams).compile())
    expand(model, folder / "G.fst", folder)
