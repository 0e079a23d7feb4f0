"""The part that times a model's encoder."""

import json
from statistics import median

from bench.llm.workers import Reply, Setup
from bench.process import BenchError
from bench.report import Findings, table

PUBLISHED_TILES = 4  # SmolVLM's


def _run(setup: Setup, threads: int, tiles: int, repeats: int) -> Reply:
    """The medians. `tiles` are those on an image's longer side, and 0 is the default."""
    with setup.parley("int8", threads, model=setup.media_model) as worker:
        worker.ask("load", image_tiles=tiles)
        replies = [worker.ask("media", file=str(setup.media)) for _ in range(repeats)]
    return {key: median(reply[key] for reply in replies) for key in replies[0]}


def encoder(setup: Setup) -> Findings:
    if setup.media_model is None or not (setup.media_model / "config.json").is_file():
        raise BenchError("--media-model must name the folder of a model that takes images or audio")
    if not setup.media.is_file():
        raise BenchError(f"there is no file {setup.media}")
    most = max(setup.threads)
    runs = [(most, 0, setup.repeats)]
    if "vision_config" in json.loads((setup.media_model / "config.json").read_text()):
        runs = [(threads, 1, setup.repeats) for threads in setup.threads]
        # Many tiles take long enough to be their own average.
        runs += [(most, 0, 1), (most, PUBLISHED_TILES, 1)]
    rows, figures = [], []
    for threads, tiles, repeats in runs:
        result = _run(setup, threads, tiles, repeats)
        figures.append({"threads": threads, "image_tiles": tiles} | result)
        rows.append(
            {
                "Threads": str(threads),
                "`--image-tiles`": str(tiles or "Not given"),
                "Prompt tokens": f"{result['prompt_tokens']:.0f}",
                "Encoder": f"{result['encoder_seconds'] * 1000:.0f}",
                "First token": f"{result['first_token_seconds'] * 1000:.0f}",
                "First token, sent again": f"{result['again_seconds'] * 1000:.0f}",
            }
        )
    text = f"Milliseconds at 8 bits, for {setup.media.name} in {setup.media_model.name}."
    return Findings("Images and audio", [text, table(rows)], {"runs": figures})
