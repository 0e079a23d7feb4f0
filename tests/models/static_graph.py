"""Expands a lookahead graph into a static HCLG."""

from collections.abc import Iterable
from pathlib import Path

from tests.models import tools
from tests.models.language_model import LanguageModel, read_words


def expand(model: Path, grammar: Path, folder: Path) -> None:
    """Writes HCLG.fst and words.txt for the model's HCLr and a grammar with its word labels."""
    graph = model / "graph"
    bare, composed, clean = (folder / f"{step}.fst" for step in ("bare", "composed", "clean"))
    # The real word table has an entry twice, and OpenFst cannot read its own copy of that.
    tools.run("fstsymbols", "--clear_isymbols", "--clear_osymbols", grammar, bare)
    tools.run("fstcompose", graph / "HCLr.fst", bare, composed)
    tools.run("fstrmsymbols", graph / "disambig_tid.int", composed, clean)
    tools.run("fstconvert", "--fst_type=const", clean, folder / "HCLG.fst")
    for step in (bare, composed, clean):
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
