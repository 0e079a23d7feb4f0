"""The arithmetic of the benchmark, and its rows."""

from collections.abc import Mapping
from typing import Any

from bench import live
from bench.whisper.comparison import Row

FRAME_MS = 80  # Of the encoder's output.


def operations_per_audio_second(encoder: Mapping[str, Any]) -> float:
    """Two for each weight of a matrix product at each frame, from `encoder_config`.

    Attention's own products, positions and depthwise convolutions are left out, so no engine can
    do with less.
    """
    width = encoder["hidden_size"]
    # Two feed-forward modules; attention's four projections, and the convolution module's three.
    layer = 4 * width * encoder["intermediate_size"] + 7 * width**2
    channels, factor = encoder["subsampling_conv_channels"], encoder["subsampling_factor"]
    bins = encoder["num_mel_bins"] // factor
    # Each stage of subsampling halves time and frequency, and all but the first are pointwise.
    points = sum(bins * 4**stage for stage in range(factor.bit_length() - 2))
    subsampling = points * channels**2 + bins * channels * width
    return float(2 * (encoder["num_hidden_layers"] * layer + subsampling) * 1000 / FRAME_MS)


def streaming_bound_ms(lookahead_ms: int) -> int:
    """A core that keeps up takes at most one chunk's length for a step of all its streams."""
    return live.BOUND_MS + lookahead_ms + FRAME_MS


def speed_cells(
    threads: int, ours: Row, peer: Mapping[str, Any], operations: float, limit: float
) -> dict[str, str]:
    """`operations` are those of an audio second, and `limit` is the machine's in a second."""
    speed = ours.audio_seconds / ours.seconds
    pieces = f", pieces of {peer['piece_seconds']} s" if peer["piece_seconds"] else ""
    return {
        "Threads": str(threads),
        "Parley, times real time": f"{speed:.1f}",
        "ONNX Runtime's encoder": f"{ours.audio_seconds / peer['seconds']:.1f}",
        "Times as fast": f"{peer['seconds'] / ours.seconds:.2f}",
        "Int8 limit, GOP/s": f"{limit / 1e9:.0f}",
        "Parley's share": f"{speed * operations / limit:.0%}",
        "ONNX Runtime's settings": f"{peer['weights']}, {peer['workers']} at a time{pieces}",
    }


def default_cells(name: str, default: Row, alone: Row) -> dict[str, str]:
    return {
        "Input": name,
        "The default's extra time": f"{default.seconds / alone.seconds - 1:+.1%}",
    }
