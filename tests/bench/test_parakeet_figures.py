import pytest

from bench import live
from bench.parakeet import figures
from bench.whisper.comparison import Row

ENCODER = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_mel_bins": 128,
    "subsampling_conv_channels": 256,
    "subsampling_factor": 8,
}


def row(seconds):
    return Row("Parley", 600, 3, seconds + 3, 0, 0, 0, 1)


def test_the_operations_are_those_of_the_checkpoints_matrices():
    feed_forward, attention = [(4096, 1024), (1024, 4096)], 4 * [(1024, 1024)]
    layer = [*feed_forward, *attention, (2048, 1024), (1024, 1024), *feed_forward]
    at_each_frame = sum(rows * columns for rows, columns in [*24 * layer, (1024, 4096)])
    pointwise = 256 * 256 * (25 * 32 + 12.5 * 16)  # Frames a second, and bins, of two stages.
    expected = 2 * (12.5 * at_each_frame + pointwise)
    assert figures.operations_per_audio_second(ENCODER) == expected


def test_speeds_leave_out_loading():
    peer = {"seconds": 30, "weights": "QUInt8", "workers": 2, "piece_seconds": 15}
    cells = figures.speed_cells(2, row(20), peer, operations=15e9, limit=900e9)
    expected = ["2", "30.0", "20.0", "1.50", "900", "50%", "QUInt8, 2 at a time, pieces of 15 s"]
    assert list(cells.values()) == expected
    assert list(figures.default_cells("Files", row(22), row(20)).values()) == ["Files", "+10.0%"]


@pytest.mark.parametrize(
    ("lookahead_ms", "p99", "holds"),
    [(1040, 1420, True), (1040, 1421, False), (0, 380, True), (0, 381, False)],
)
def test_a_streaming_model_is_allowed_one_chunk_more(lookahead_ms, p99, holds):
    latency = {"count": 9, "p99": p99}
    run = live.Run(1, latency, latency, 0, 0.5, figures.streaming_bound_ms(lookahead_ms))
    assert run.holds == holds
