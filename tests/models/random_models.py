"""Vosk v2 folders with a tiny random network, the real transition model and a static graph."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tests.models import layouts, networks, tools
from tests.models.folders import link
from tests.models.network_config import NetworkConfig
from tests.models.networks import Inputs

SCORE_GAIN = 2.5  # Gives scores a deviation near 2: enough for a beam to prune, and no more.
FBANK_BINS = 30


@dataclass(frozen=True)
class Shape:
    layers: Callable[[NetworkConfig, Inputs], str]
    features: Literal["mfcc", "fbank", "mfcc+pitch"] = "mfcc"
    ivectors: bool = True
    chain: bool = True  # Otherwise: log-softmax, priors and a score for every frame.


SHAPES = {
    "tdnn": Shape(networks.classic_tdnn, chain=False),
    "tdnnf": Shape(networks.tdnnf),
    "lstm": Shape(networks.lstm),
    "attention": Shape(networks.attention),
    "cnn": Shape(networks.cnn),
    "fbank": Shape(networks.chain_tdnn, features="fbank", ivectors=False),
    "pitch": Shape(networks.chain_tdnn, features="mfcc+pitch"),
}


def build(model: Path, graph: Path, shape: Shape, folder: Path) -> None:
    real = model / "am/final.mdl"
    info = tools.run("nnet3-am-info", real).decode()
    sizes = {key: int(value) for key, value in re.findall(r"^([\w-]+): (\d+)$", info, re.MULTILINE)}
    layouts.link_static_graph(model, graph, folder)
    if shape.ivectors:
        link(model / "ivector", folder / "ivector")
    options = tools.read_options(model / "conf/model.conf")
    if not shape.chain:
        options["frame-subsampling-factor"] = "1"
    tools.write_options(folder / "conf/model.conf", options)
    mean, variance = _configure_features(model, shape, folder)
    inputs = Inputs(mean, variance, sizes["ivector-dim"] if shape.ivectors else 0)
    (folder / "am").mkdir(exist_ok=True)
    _write_network(real, shape, inputs, sizes["num-pdfs"], folder / "am/final.mdl")


def _configure_features(model: Path, shape: Shape, folder: Path) -> tuple[tools.Array, tools.Array]:
    """Returns the rough mean and variance of the network's input."""
    if shape.features == "fbank":
        options = {"sample-frequency": 16000, "num-mel-bins": FBANK_BINS, "low-freq": 40}
        tools.write_options(folder / "conf/fbank.conf", options)
        frames, level, spread = (1000, np.linspace(13, 16, FBANK_BINS), np.full(FBANK_BINS, 16.0))
        sums = np.array([[*level, 1], [*(spread + level**2), 0]]) * frames
        tools.write(folder / "am/global_cmvn.stats", tools.format_array(sums) + "\n")
        return np.zeros(FBANK_BINS), spread

    link(model / "conf/mfcc.conf", folder / "conf/mfcc.conf")
    text = tools.run("copy-matrix", "--binary=false", model / "ivector/global_cmvn.stats", "-")
    sums = np.array(text.decode().split()[1:-1], dtype=float).reshape(2, -1)
    mean, squares = sums[:, :-1] / sums[0, -1]
    variance = squares - mean**2
    if shape.features == "mfcc+pitch":
        # Without the noise that Kaldi adds by default, runs can be compared.
        options = {"sample-frequency": 16000, "delta-pitch-noise-stddev": 0}
        tools.write_options(folder / "conf/pitch.conf", options)
        return np.append(mean, np.zeros(3)), np.append(variance, np.full(3, 0.2))
    return mean, variance


def _write_network(real: Path, shape: Shape, inputs: Inputs, pdfs: int, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        net = NetworkConfig(Path(scratch))
        net.input("input", inputs.dim)
        if inputs.ivector_dim:
            net.input("ivector", inputs.ivector_dim)
        node = shape.layers(net, inputs)
        node = net.affine("output.affine", node, networks.HIDDEN, pdfs, SCORE_GAIN)
        if not shape.chain:
            node = net.component("output.log-softmax", "LogSoftmax", node, f"dim={pdfs}")
        net.output(node)
        tools.run("nnet3-am-init", real, "-", path, stdin=net.initialise())
    if not shape.chain:
        counts = tools.format_array(net.random.uniform(1, 20, pdfs)).encode()
        tools.run("nnet3-am-adjust-priors", path, "-", path, stdin=counts)
