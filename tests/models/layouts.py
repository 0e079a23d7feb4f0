"""The real model in other folder layouts."""

from pathlib import Path

from tests.models import tools
from tests.models.folders import link

WORD_BOUNDARIES = "graph/phones/word_boundary.int"


def vosk_v1(model: Path, folder: Path) -> None:
    graph = ["graph/HCLr.fst", "graph/Gr.fst", "graph/disambig_tid.int", WORD_BOUNDARIES]
    for name in ["am/final.mdl", "conf/mfcc.conf", "ivector", *graph]:
        link(model / name, folder / Path(name).name)


def link_static_graph(model: Path, graph: Path, folder: Path) -> None:
    """Fills graph/ of a Vosk v2 folder."""
    for name in ("HCLG.fst", "words.txt"):
        link(graph / name, folder / "graph" / name)
    link(model / WORD_BOUNDARIES, folder / WORD_BOUNDARIES)


def ivector_options(extractor: Path, conf: Path) -> dict[str, object]:
    """The options that name an i-vector extractor's files."""
    return {
        "splice-config": conf / "splice.conf",
        "cmvn-config": conf / "online_cmvn.conf",
        "lda-matrix": extractor / "final.mat",
        "global-cmvn-stats": extractor / "global_cmvn.stats",
        "diag-ubm": extractor / "final.dubm",
        "ivector-extractor": extractor / "final.ie",
    }


def kaldi_online(model: Path, graph: Path, home: Path, folder: Path) -> None:
    """As Kaldi prepares a model for online decoding. Its absolute paths point into `home`."""
    for source in (model / "am/final.mdl", graph / "HCLG.fst", graph / "words.txt"):
        link(source, folder / source.name)
    link(model / "conf/mfcc.conf", folder / "conf/mfcc.conf")
    for source in (model / "ivector").iterdir():
        subfolder = "conf" if source.suffix == ".conf" else "ivector_extractor"
        link(source, folder / subfolder / source.name)
    tools.write_options(
        folder / "conf/ivector_extractor.conf",
        {
            **ivector_options(home / "ivector_extractor", home / "conf"),
            "ivector-period": 10,
            "num-gselect": 5,
            "min-post": 0.025,
            "posterior-scale": 0.1,
            "max-remembered-frames": 1000,
            "max-count": 100,
        },
    )
    silence_phones = tools.read_options(model / "conf/model.conf")["endpoint.silence-phones"]
    tools.write_options(
        folder / "conf/online.conf",
        {
            "feature-type": "mfcc",
            "mfcc-config": home / "conf/mfcc.conf",
            "ivector-extraction-config": home / "conf/ivector_extractor.conf",
            "endpoint.silence-phones": silence_phones,
        },
    )
    # Kaldi's chain recipes record this beside the model, not in online.conf.
    tools.write(folder / "frame_subsampling_factor", "3\n")
    link(model / WORD_BOUNDARIES, folder / "extras/word_boundary.int")
    tools.write_options(
        folder / "extras/lattice_postprocessor.conf",
        {
            "word-boundary-rxfilename": home / "extras/word_boundary.int",
            "acoustic-scale": 1.0,
            "lm-scale": 0.9,
            "word-ins-penalty": 0.0,
            "max-expand": 10,
        },
    )
