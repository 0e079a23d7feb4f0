"""Tiny random networks in the shapes of Kaldi's recipes. Each returns its last hidden node."""

from dataclasses import dataclass

import numpy as np

from tests.models.network_config import NetworkConfig, splice
from tests.models.tools import Array

HIDDEN = 72  # No multiple of a 16-float vector, so that kernels meet remainders.
BOTTLENECK = 20


@dataclass(frozen=True)
class Inputs:
    """What the features look like, so that the first layer can bring them near unit scale."""

    mean: Array
    variance: Array
    ivector_dim: int

    @property
    def dim(self) -> int:
        return len(self.mean)


def _lda(net: NetworkConfig, inputs: Inputs) -> str:
    """Splices three frames and the i-vector, and projects them to HIDDEN dimensions."""
    parts = splice("input", -1, 0, 1)
    if inputs.ivector_dim:
        parts += ", ReplaceIndex(ivector, t, 0)"
    mean = np.concatenate([*[inputs.mean] * 3, np.zeros(inputs.ivector_dim)])
    variance = np.concatenate([*[inputs.variance] * 3, np.ones(inputs.ivector_dim)])
    weights = net.random.normal(size=(HIDDEN, len(mean))) / np.sqrt(variance * len(mean))
    return net.fixed_affine("lda", f"Append({parts})", weights, -weights @ mean)


def _spliced_layer(net: NetworkConfig, name: str, source: str, *offsets: int) -> str:
    spliced = f"Append({splice(source, *offsets)})"
    affine = net.affine(f"{name}.affine", spliced, HIDDEN * len(offsets), HIDDEN)
    return net.relu_batch_norm(name, affine, HIDDEN)


def _dropout(net: NetworkConfig, name: str, source: str) -> str:
    options = f"dim={HIDDEN} dropout-proportion=0.1 continuous=true"
    return net.component(f"{name}.dropout", "GeneralDropout", source, options)


def _factored_layer(net: NetworkConfig, name: str, source: str, stride: int) -> str:
    before, after = (f"-{stride},0", f"0,{stride}") if stride else ("0", "0")
    options = f"input-dim={HIDDEN} output-dim={BOTTLENECK} time-offsets={before} use-bias=false"
    node = net.component(f"{name}.linear", "Tdnn", source, options)
    options = f"input-dim={BOTTLENECK} output-dim={HIDDEN} time-offsets={after} bias-stddev=0.2"
    node = net.component(f"{name}.affine", "Tdnn", node, options)
    node = _dropout(net, name, net.relu_batch_norm(name, node, HIDDEN))
    bypass = f"Sum(Scale(0.66, {source}), {node})"
    return net.component(f"{name}.noop", "NoOp", bypass, f"dim={HIDDEN}")


def _filterbank(net: NetworkConfig, inputs: Inputs) -> str:
    """Undoes the cepstral transform, and normalises."""
    index = np.arange(inputs.dim)
    idct = np.cos(np.pi / inputs.dim * np.outer(index + 0.5, index)) * np.sqrt(2 / inputs.dim)
    idct[:, 0] /= np.sqrt(2)
    idct /= 1 + 11 * np.sin(np.pi * index / 22)  # Kaldi's default lifter.
    node = net.fixed_affine("idct", "input", idct, np.zeros(inputs.dim))
    return net.batch_norm("batchnorm0", node, idct @ inputs.mean, idct**2 @ inputs.variance)


def classic_tdnn(net: NetworkConfig, inputs: Inputs) -> str:
    node = _lda(net, inputs)
    for layer, offsets in enumerate([(0,), (-1, 2), (-3, 3), (-7, 2)], start=1):
        spliced = f"Append({splice(node, *offsets)})"
        node = net.affine(f"tdnn{layer}.affine", spliced, HIDDEN * len(offsets), HIDDEN)
        node = net.component(f"tdnn{layer}.relu", "RectifiedLinear", node, f"dim={HIDDEN}")
        node = net.component(f"tdnn{layer}.renorm", "Normalize", node, f"dim={HIDDEN}")
    return node


def chain_tdnn(net: NetworkConfig, inputs: Inputs) -> str:
    node = _spliced_layer(net, "tdnn1", _lda(net, inputs), -1, 0, 1)
    return _spliced_layer(net, "tdnn2", node, -3, 0, 3)


def tdnnf(net: NetworkConfig, inputs: Inputs) -> str:
    node = _filterbank(net, inputs)
    options = f"dim={inputs.dim} specaugment-max-proportion=0.5"
    node = net.component("spec-augment.freq-mask", "GeneralDropout", node, options)
    options = f"dim={inputs.dim} zeroed-proportion=0.2 time-mask-max-frames=20"
    node = net.component("spec-augment.time-mask", "SpecAugmentTimeMask", node, options)
    spliced = f"Append({splice(node, -1, 0, 1)}, ReplaceIndex(ivector, t, 0))"
    node = net.affine("tdnn1.affine", spliced, 3 * inputs.dim + inputs.ivector_dim, HIDDEN)
    node = _dropout(net, "tdnn1", net.relu_batch_norm("tdnn1", node, HIDDEN))
    for layer, stride in enumerate([1, 1, 0, 3, 3], start=2):
        node = _factored_layer(net, f"tdnnf{layer}", node, stride)
    options = f"input-dim={HIDDEN} output-dim={BOTTLENECK} param-stddev={0.5 / HIDDEN**0.5}"
    node = net.component("prefinal-l", "Linear", node, options)
    node = net.affine("prefinal.affine", node, BOTTLENECK, HIDDEN)
    return net.relu_batch_norm("prefinal", node, HIDDEN)


def lstm_layer(net: NetworkConfig, source: str, dim: int, delay: int) -> str:
    cell = net.columns("lstm.c", "lstm.state", 0, dim)
    memory = net.columns("lstm.m", "lstm.state", dim, dim)
    recurrent = f"Append({source}, IfDefined(Offset({memory}, -{delay})))"
    gates = net.affine("lstm.gates", recurrent, 2 * dim, 4 * dim)
    recurrent = f"Append({gates}, IfDefined(Offset({cell}, -{delay})))"
    node = net.component("lstm.cell", "LstmNonlinearity", recurrent, f"cell-dim={dim}")
    net.component("lstm.state", "BackpropTruncation", node, f"dim={2 * dim} scale=0.85")
    return net.columns("lstm.output", node, dim, dim)


def lstm(net: NetworkConfig, inputs: Inputs) -> str:
    node = lstm_layer(net, _spliced_layer(net, "tdnn1", _lda(net, inputs), -1, 0, 1), HIDDEN, 3)
    return net.relu_batch_norm("last", net.affine("last.affine", node, HIDDEN, HIDDEN, 4), HIDDEN)


def attention(net: NetworkConfig, inputs: Inputs) -> str:
    heads, key, left, right = 3, 8, 3, 2
    context = left + 1 + right
    value = HIDDEN // heads - context
    node = _spliced_layer(net, "tdnn1", _lda(net, inputs), -1, 0, 1)
    node = net.affine("attention.affine", node, HIDDEN, heads * (2 * key + value + context))
    options = (
        f"num-heads={heads} key-dim={key} value-dim={value} num-left-inputs={left} "
        f"num-right-inputs={right} time-stride=3 output-context=true"
    )
    node = net.component("attention.attention", "RestrictedAttention", node, options)
    return net.relu_batch_norm("attention", node, HIDDEN)


def cnn(net: NetworkConfig, inputs: Inputs) -> str:
    node, height, filters = _filterbank(net, inputs), inputs.dim, 1
    for name, filters_out, subsample in [("cnn1", 4, 1), ("cnn2", 6, 2)]:
        options = (
            f"num-filters-in={filters} num-filters-out={filters_out} height-in={height} "
            f"height-out={height // subsample} height-subsample-out={subsample} "
            "height-offsets=-1,0,1 time-offsets=-1,0,1"
        )
        node = net.component(f"{name}.conv", "TimeHeightConvolution", node, options)
        height, filters = height // subsample, filters_out
        node = net.relu_batch_norm(name, node, height * filters, block=filters)
    joined = f"Append({node}, ReplaceIndex(ivector, t, 0))"
    node = net.affine("tdnn3.affine", joined, height * filters + inputs.ivector_dim, HIDDEN)
    return _factored_layer(net, "tdnnf4", net.relu_batch_norm("tdnn3", node, HIDDEN), 3)
