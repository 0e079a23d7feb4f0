"""Widens the small English network to the shape of Kaldi's large TDNN-F recipes.

The result gives the same scores from dense weights, so a search on it is a real search. Each
activation x becomes Ex, for a tall matrix E. Where a rectifier or batch norm acts on x, E copies
units; elsewhere it is a random rotation. A layer that read x with W then uses W pinv(E), plus
random weights that cancel on every Ex.
"""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.models import tools
from tests.models.tools import Array

_CANCELLING_SCALE = 0.1  # Relative to the real weights. Rounding to int8 does not cancel.
_ADDED_LAYER_RMS = 1e-4  # Added layers do all their work, but barely disturb the bypass.
_BYPASS_SCALE = 0.75
_LAST_LAYER = 12
_LAST_FULL_RATE_LAYER = 5


@dataclass(frozen=True)
class Shape:
    hidden: int = 1536
    bottleneck: int = 160
    prefinal: int = 256
    layers: int = 18


@dataclass(frozen=True)
class _Component:
    """A component in Kaldi's text form: tags, each followed by a word or an array."""

    text: str

    def array(self, tag: str) -> Array:
        rows = self._field(tag)[1].strip("[] \n").splitlines()
        values = np.array([row.split() for row in rows], dtype=float)
        return values if len(rows) > 1 else values.ravel()

    def replace(self, **fields: Array | float) -> "_Component":
        result = self
        for tag, value in fields.items():
            start, end = result._field(tag).span(1)
            new = tools.format_array(value) if isinstance(value, np.ndarray) else str(value)
            result = _Component(result.text[:start] + new + result.text[end:])
        return result

    def _field(self, tag: str) -> re.Match[str]:
        found = re.search(rf"<{tag}>\s+(\[[^\]]*\]|\S+)", self.text)
        if found is None:
            raise tools.ToolError(f"no <{tag}> in {self.text[:60]}")
        return found


class _Widener:
    def __init__(self, network: str, shape: Shape) -> None:
        head, _, body = network.partition("</Nnet3>")[0].partition("<NumComponents>")
        parts = (part.partition(" ") for part in body.split("<ComponentName> ")[1:])
        self._parts = {name: _Component(text) for name, _, text in parts if "xent" not in name}
        self._nodes = [line for line in head.splitlines() if "node " in line and "xent" not in line]
        self._shape = shape
        self._random = np.random.default_rng(0)

    def widen(self) -> str:
        shape = self._shape
        for layer in range(_LAST_LAYER + 1, shape.layers + 1):
            self._add_layer(layer)
        hidden = self._copies("tdnn1.affine", shape.hidden)
        self._product("tdnn1.affine", np.eye(self._weights("tdnn1.affine").shape[1]), hidden)
        self._activations("tdnn1", hidden)
        for layer in range(2, shape.layers + 1):
            name = f"tdnnf{layer}"
            if layer > _LAST_FULL_RATE_LAYER:
                self._add_right_context(f"{name}.affine")
            bottleneck = self._rotation(f"{name}.linear", shape.bottleneck)
            self._product(f"{name}.linear", hidden, bottleneck)
            self._product(f"{name}.affine", bottleneck, hidden)
            self._activations(name, hidden)

        shrunk = hidden * _BYPASS_SCALE ** (shape.layers - _LAST_LAYER)
        before = self._rotation("prefinal-l", shape.prefinal)
        after = self._copies("prefinal-chain.linear", shape.prefinal)
        self._product("prefinal-l", shrunk, before)
        self._product("prefinal-chain.affine", before, hidden)
        self._product("prefinal-chain.linear", hidden, after)
        self._product("output.affine", after, np.eye(len(self._weights("output.affine"))))
        self._elementwise("prefinal-chain.relu", hidden)
        self._elementwise("prefinal-chain.batchnorm1", hidden)
        self._elementwise("prefinal-chain.batchnorm2", after)

        lines = ["<Nnet3> ", *self._nodes, "", f"<NumComponents> {len(self._parts)}"]
        lines += [f"<ComponentName> {name} {part.text}" for name, part in self._parts.items()]
        return "\n".join([*lines, "</Nnet3> "])

    def _add_layer(self, layer: int) -> None:
        """Puts a muted copy of the last real layer before the output layers."""
        last, previous, name = (f"tdnnf{_LAST_LAYER}.", f"tdnnf{layer - 1}.", f"tdnnf{layer}.")
        for key in [key for key in self._parts if key.startswith(last)]:
            self._parts[key.replace(last, name)] = self._parts[key]
        self._edit(f"{name}batchnorm", TargetRms=_ADDED_LAYER_RMS)
        added = [
            line.replace(last, name).replace(f"tdnnf{_LAST_LAYER - 1}.", previous)
            for line in self._nodes
            if f" name={last}" in line
        ]
        at = next(i for i, line in enumerate(self._nodes) if " name=prefinal-l " in line)
        self._nodes[at : at + 1] = [*added, self._nodes[at].replace(previous, name)]

    def _add_right_context(self, name: str) -> None:
        """The small network's upper layers do not look ahead; those of the large recipes do."""
        if len(self._parts[name].array("TimeOffsets")) == 1:
            weights = self._weights(name)
            padded = np.hstack([weights, np.zeros_like(weights)])
            self._edit(name, TimeOffsets=np.array([0.0, 3.0]), LinearParams=padded)

    def _copies(self, producer: str, dim: int) -> Array:
        units = len(self._weights(producer))
        return np.eye(units)[np.arange(dim) % units]

    def _rotation(self, producer: str, dim: int) -> Array:
        return np.linalg.qr(self._random.normal(size=(dim, len(self._weights(producer))))).Q

    def _product(self, name: str, inputs: Array, outputs: Array) -> None:
        weights, inverse = self._weights(name), np.linalg.pinv(inputs)
        offsets = np.hsplit(weights, weights.shape[1] // inputs.shape[1])
        blocks = [block @ inverse for block in offsets]
        size = _CANCELLING_SCALE * blocks[0].std()
        for block in blocks:
            noise = self._random.normal(scale=size, size=block.shape)
            block += noise - noise @ inputs @ inverse
        wide = {self._weights_tag(name): outputs @ np.hstack(blocks)}
        part = self._parts[name]
        if "<BiasParams>" in part.text and part.array("BiasParams").size:
            wide["BiasParams"] = outputs @ part.array("BiasParams")
        self._edit(name, **wide)

    def _activations(self, layer: str, copies: Array) -> None:
        for kind in ("relu", "batchnorm", "dropout", "noop"):
            if f"{layer}.{kind}" in self._parts:
                self._elementwise(f"{layer}.{kind}", copies)

    def _elementwise(self, name: str, copies: Array) -> None:
        part = self._parts[name]
        for tag in ("Dim", "BlockDim"):
            if f"<{tag}>" in part.text:
                self._edit(name, **{tag: len(copies)})
        for tag in ("StatsMean", "StatsVar", "ValueAvg", "DerivAvg", "OderivRms"):
            if f"<{tag}>" in part.text and part.array(tag).size:
                self._edit(name, **{tag: copies @ part.array(tag)})

    def _weights_tag(self, name: str) -> str:
        return "LinearParams" if "<LinearParams>" in self._parts[name].text else "Params"

    def _weights(self, name: str) -> Array:
        return self._parts[name].array(self._weights_tag(name))

    def _edit(self, name: str, **fields: Array | float) -> None:
        self._parts[name] = self._parts[name].replace(**fields)


def widen(source: Path, destination: Path, shape: Shape) -> None:
    """Reads and writes a final.mdl, and has Kaldi confirm that the scores are the same."""
    network = tools.run("nnet3-am-copy", "--raw=true", "--binary=false", source, "-").decode()
    wide = _Widener(network, shape).widen()
    tools.run("nnet3-am-init", source, "-", destination, stdin=wide.encode())
    difference = np.abs(_scores(source) - _scores(destination)).max()
    if not difference < 0.02:
        raise tools.ToolError(f"the widened network's scores are off by {difference}")


def _scores(model: Path) -> Array:
    """The network's output for fixed random features of about the size of real ones."""
    random = np.random.default_rng(0)
    features = f"clip {tools.format_array(random.normal(scale=15, size=(60, 40)))}\n"
    with tempfile.NamedTemporaryFile("w") as ivector:
        print("clip", tools.format_array(random.normal(size=30)), file=ivector, flush=True)
        options = [f"--ivectors=ark:{ivector.name}", "--frame-subsampling-factor=3"]
        output = tools.run(
            "nnet3-compute", *options, model, "ark:-", "ark,t:-", stdin=features.encode()
        )
    return np.array(output.split()[2:-1], dtype=float)
