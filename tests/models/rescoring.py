"""The real model with language models for rescoring, each of which spoils a word of the sample.

All of them agree with the graph's unigrams but for those words, so a result that has one shows
that its step ran.
"""

import itertools
import math
import tempfile
from pathlib import Path

import numpy as np

from tests.models import networks, tools
from tests.models.folders import link
from tests.models.language_model import END, Arc, LanguageModel, read_words
from tests.models.network_config import NetworkConfig

# "mourning" stays just behind its homophone: Vosk shows an RNNLM only paths within 3 of the best.
CARPA_BONUSES = {("the", "stationed"): 10.0, ("the", "mourning"): 3.8}
RNNLM_WORD = "mourning"
RNNLM_BONUS = 16.0
EMBEDDING_DIM = 8
WORD_CLASSES = 16


class _Vocabulary:
    def __init__(self, model: Path) -> None:
        grammar = LanguageModel.read(model / "graph/Gr.fst")
        self.labels = read_words(model / "graph/Gr.fst")
        self.costs = {label: arc.cost for label, arc in grammar.arcs[grammar.root].items()}
        self.end = self.labels["</s>"]
        # The real model's table has no <s>, but leaves its label free.
        taken = set(self.labels.values())
        self.begin = self.labels.get("<s>") or next(i for i in itertools.count() if i not in taken)

    def costs_by_symbol(self) -> dict[int, float]:
        return {self.end if label == END else label: cost for label, cost in self.costs.items()}


def with_carpa(model: Path, folder: Path) -> None:
    for name in ("am", "conf/mfcc.conf", "graph", "ivector"):
        link(model / name, folder / name)
    # At the model's own beams, the sample's lattice has a single path.
    wider = tools.read_options(model / "conf/model.conf") | {"beam": "13", "lattice-beam": "7"}
    tools.write_options(folder / "conf/model.conf", wider)

    words = _Vocabulary(model)
    unigrams = LanguageModel(0, {0: {w: Arc(cost, 0) for w, cost in words.costs.items()}}, {})
    (folder / "rescore").mkdir()
    (folder / "rescore/G.fst").write_bytes(unigrams.compile())

    costs = words.costs_by_symbol() | {words.begin: 99.0}
    arpa = ["\\data\\", f"ngram 1={len(costs)}", f"ngram 2={len(CARPA_BONUSES)}", "", "\\1-grams:"]
    arpa += [f"{-cost / math.log(10):.6f} {label} 0" for label, cost in costs.items()]
    arpa += ["", "\\2-grams:"]
    for bigram, bonus in CARPA_BONUSES.items():
        first, second = (words.labels[word] for word in bigram)
        arpa.append(f"{(bonus - costs[second]) / math.log(10):.6f} {first} {second}")
    arpa += ["", "\\end\\", ""]
    tools.run(
        "arpa-to-const-arpa",
        f"--bos-symbol={words.begin}",
        f"--eos-symbol={words.end}",
        "-",
        folder / "rescore/G.carpa",
        stdin="\n".join(arpa).encode(),
    )


def with_rnnlm(model: Path, carpa_model: Path, folder: Path) -> None:
    """Dimension 0 of a word's embedding is its log-probability, and the network passes it on.

    The other dimensions are random by word class, and give the history a small say.
    """
    link(carpa_model, folder)
    words = _Vocabulary(model)
    costs = words.costs_by_symbol()
    costs[words.labels[RNNLM_WORD]] -= RNNLM_BONUS
    features = (
        f"{label} 0 {-costs.get(label, 20):.3f} {1 + label % WORD_CLASSES} 1\n"
        for label in range(max(words.begin, *words.labels.values()) + 1)
    )
    tools.write(folder / "rnnlm/word_feats.txt", "".join(features))
    symbols = {"bos-symbol": words.begin, "eos-symbol": words.end}
    tools.write_options(folder / "rnnlm/special_symbol_opts.conf", symbols)

    with tempfile.TemporaryDirectory() as scratch:
        net = NetworkConfig(Path(scratch))
        embedding = net.random.normal(scale=0.5, size=(1 + WORD_CLASSES, EMBEDDING_DIM))
        embedding[0, :] = embedding[:, 0] = 0
        embedding[0, 0] = 1
        projection = net.random.normal(scale=0.3, size=(EMBEDDING_DIM, EMBEDDING_DIM))
        projection[0, :] = 0
        node = networks.lstm_layer(net, net.input("input", EMBEDDING_DIM), EMBEDDING_DIM, 1)
        net.output(net.fixed_affine("projection", node, projection, np.eye(EMBEDDING_DIM)[0]))
        tools.run("nnet3-copy", "-", folder / "rnnlm/final.raw", stdin=net.initialise())
    matrix = tools.format_array(embedding).encode()
    tools.run("copy-matrix", "-", folder / "rnnlm/feat_embedding.final.mat", stdin=matrix)
