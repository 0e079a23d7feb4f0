"""Where Parley's time goes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import corpus
from bench.corpus import Clip
from bench.process import capture, check, two_cores, warm
from bench.report import Findings, table
from bench.server import environment, serve, without_errors
from bench.settings import Settings

_LIVE_STREAMS = 100
_NAMES_IN_TIMINGS = {
    "Reading audio": "decode",
    "Features": "features",
    "I-vectors": "ivectors",
    "Network": "network",
    "Search": "search",
    "Lattices and the rest": "other",
}


def _live(settings: Settings, clips: Sequence[Clip], scratch: Path) -> dict[str, float]:
    core, load_core = two_cores()
    flags = {"streams": _LIVE_STREAMS, "warmup-secs": 0, "duration-secs": settings.live_seconds}
    with serve(settings, scratch, core) as server:
        server.transcribe(clips)
        total, worker = server.cpu_seconds(), server.worker_cpu_seconds()
        run = without_errors(server.load(clips, flags, load_core))
        total, worker = server.cpu_seconds() - total, server.worker_cpu_seconds() - worker
    audio = run["throughput"] * run["seconds"]
    return {"Engine, with partial results": worker / audio, "gRPC": (total - worker) / audio}


def _files(settings: Settings, clips: Sequence[Clip], scratch: Path) -> dict[str, float]:
    files = [clip.path for clip in clips]
    command: list[str | Path] = [settings.program, "transcribe", "--timings", "--threads", "1"]
    warm(settings.model, scratch / "cache", *files)
    done = capture([*command, "--model", settings.model, *files], environment(scratch))
    check(done, settings.program)
    timings = json.loads([line for line in done.stderr.splitlines() if line.startswith("{")][-1])
    return {stage: timings[name] / timings["audio"] for stage, name in _NAMES_IN_TIMINGS.items()}


def _table(work: str, stages: Mapping[str, float]) -> str:
    seconds = {**stages, "In all": sum(stages.values())}
    return table([{"Work": work} | {name: f"{1000 * s:.2f}" for name, s in seconds.items()}])


def measure_stages(settings: Settings, scratch: Path) -> Findings:
    clips = corpus.prepare(settings.data / "librispeech", scratch, settings.first)
    live = _live(settings, clips, scratch)
    files = _files(settings, clips, scratch)
    blocks = [
        "Milliseconds on one core for each second of audio, with the small model.",
        _table("Files", files),
        _table(f"{_LIVE_STREAMS} live streams", live),
    ]
    return Findings("Time in each stage", blocks, {"files": files, "live": live})
