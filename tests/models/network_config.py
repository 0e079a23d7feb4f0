"""Writes nnet3 configs layer by layer, and has Kaldi fill them with seeded random weights."""

import re
from pathlib import Path

import numpy as np

from tests.models import tools
from tests.models.tools import Array


def splice(node: str, *offsets: int) -> str:
    """The inside of an Append descriptor."""
    return ", ".join(f"Offset({node}, {offset})" if offset else node for offset in offsets)


class NetworkConfig:
    """Methods that add a layer return the name of its output node."""

    def __init__(self, scratch: Path, seed: int = 1) -> None:
        self.random = np.random.default_rng(seed)
        self._scratch = scratch
        self._seed = seed
        self._lines: list[str] = []
        self._statistics: dict[str, tuple[Array, Array]] = {}

    def line(self, text: str) -> None:
        self._lines.append(text)

    def input(self, name: str, dim: int) -> str:
        self.line(f"input-node name={name} dim={dim}")
        return name

    def output(self, source: str) -> None:
        self.line(f"output-node name=output input={source} objective=linear")

    def component(self, name: str, kind: str, source: str, options: str) -> str:
        self.line(f"component name={name} type={kind}Component {options}")
        self.line(f"component-node name={name} component={name} input={source}")
        return name

    def columns(self, name: str, source: str, first: int, dim: int) -> str:
        self.line(f"dim-range-node name={name} input-node={source} dim-offset={first} dim={dim}")
        return name

    def fixed_affine(self, name: str, source: str, weights: Array, bias: Array) -> str:
        path = self._scratch / f"{name}.mat"
        tools.write(path, tools.format_array(np.column_stack([weights, bias])))
        return self.component(name, "FixedAffine", source, f"matrix={path}")

    def affine(self, name: str, source: str, inputs: int, outputs: int, gain: float = 1) -> str:
        weights = f"param-stddev={gain / inputs**0.5} bias-stddev=0.2"
        options = f"input-dim={inputs} output-dim={outputs} {weights}"
        return self.component(name, "NaturalGradientAffine", source, options)

    def batch_norm(self, name: str, source: str, mean: Array, variance: Array, dim: int = 0) -> str:
        """A `dim` larger than the statistics repeats them block by block."""
        self._statistics[name] = (mean, variance)
        options = f"dim={dim or len(mean)} block-dim={len(mean)}"
        return self.component(name, "BatchNorm", source, options)

    def relu_batch_norm(self, name: str, source: str, dim: int, block: int = 0) -> str:
        relu = self.component(f"{name}.relu", "RectifiedLinear", source, f"dim={dim}")
        # Around the mean and variance of a rectified standard normal.
        mean = self.random.uniform(0.2, 0.6, block or dim)
        variance = self.random.uniform(0.25, 0.7, block or dim)
        return self.batch_norm(f"{name}.batchnorm", relu, mean, variance, dim)

    def initialise(self) -> bytes:
        """The raw network in Kaldi's text form."""
        config = self._scratch / "network.config"
        tools.write(config, "\n".join(self._lines) + "\n")
        text = tools.run("nnet3-init", "--binary=false", f"--srand={self._seed}", config, "-")
        network = text.decode()
        for name, (mean, variance) in self._statistics.items():
            # A config cannot set these: only training does.
            network, found = re.subn(
                rf"(<ComponentName> {re.escape(name)} .*?<Count>).*?(</BatchNormComponent>)",
                rf"\1 1000 <StatsMean> {tools.format_array(mean)} "
                rf"<StatsVar> {tools.format_array(variance)} \2",
                network,
                count=1,
                flags=re.DOTALL,
            )
            if not found:
                raise tools.ToolError(f"nnet3-init wrote no statistics for {name}")
        return network.encode()
