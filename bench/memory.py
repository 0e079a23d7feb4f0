"""Memory for each live stream, the time to start, and whether long files cost more than short."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import soundfile

from bench import corpus
from bench.corpus import Clip
from bench.process import measure, two_cores, warm
from bench.report import Findings, table, verdict
from bench.server import environment, serve, without_errors
from bench.settings import Settings

_FEW_STREAMS, _MANY_STREAMS = 10, 110
_STARTS = 5
_MAX_STREAM_MB = 3
_MAX_START_SECONDS = 1
_LENGTH_RATIO = 10
_TOLERANCE = 1.05


@dataclass(frozen=True)
class LongFile:
    hours: float
    cpu_seconds: float
    peak_bytes: int
    words: int


def _start_seconds(settings: Settings, scratch: Path) -> float:
    with serve(settings, scratch) as server:
        return server.start_seconds


def _peak_bytes_by_streams(
    settings: Settings, clips: Sequence[Clip], scratch: Path
) -> dict[int, int]:
    core, load_core = two_cores()
    peaks = {}
    with serve(settings, scratch, core) as server:
        # One at a time, so that no freed memory is left over for the streams to take.
        server.transcribe(clips)
        for streams in (_FEW_STREAMS, _MANY_STREAMS):
            server.take_peak_bytes()
            flags = {"streams": streams, "warmup-secs": 0, "duration-secs": settings.live_seconds}
            without_errors(server.load(clips, flags, load_core))
            peaks[streams] = server.take_peak_bytes()
    return peaks


def write_long_file(clips: Sequence[Clip], hours: float, path: Path) -> None:
    """The clips over and over, cut to the length."""
    rate = soundfile.info(clips[0].path).samplerate
    left = round(hours * 3600 * rate)
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16", format="RF64") as file:
        for clip in itertools.cycle(clips):
            samples = soundfile.read(clip.path, frames=left, dtype="int16")[0]
            file.write(samples)
            left -= len(samples)
            if left == 0:
                return


def _long_file(settings: Settings, clips: Sequence[Clip], hours: float, scratch: Path) -> LongFile:
    path = scratch / "long.wav"
    write_long_file(clips, hours, path)
    warm(settings.model, scratch / "cache", path)
    command: list[str | Path] = [settings.program, "transcribe", "--threads", "1"]
    usage, text = measure([*command, "--model", settings.model, path], environment(scratch))
    return LongFile(hours, usage.cpu_seconds, usage.peak_bytes, len(text.split()))


def _row(figure: str, value: str, target: str = "", met: bool = False) -> dict[str, str]:
    return {"Figure": figure, "Value": value, "Target": target and f"{target}: {verdict(met)}"}


def measure_memory(settings: Settings, scratch: Path) -> Findings:
    clips = corpus.prepare(settings.data / "librispeech", scratch, settings.first)
    first_start, *later = (_start_seconds(settings, scratch) for _ in range(1 + _STARTS))
    start = median(later)
    peaks = _peak_bytes_by_streams(settings, clips, scratch)
    stream_mb = (peaks[_MANY_STREAMS] - peaks[_FEW_STREAMS]) / (_MANY_STREAMS - _FEW_STREAMS) / 1e6
    short = _long_file(settings, clips, settings.long_hours / _LENGTH_RATIO, scratch)
    long = _long_file(settings, clips, settings.long_hours, scratch)
    growth, slowdown = long.peak_bytes / short.peak_bytes, long.cpu_seconds / short.cpu_seconds
    rows = [
        _row("First start of the server", f"{first_start:.2f} s"),
        _row(
            "Later starts", f"{start:.2f} s", f"{_MAX_START_SECONDS} s", start <= _MAX_START_SECONDS
        ),
        *(_row(f"Peak memory, {n} live streams", f"{b / 1e6:.0f} MB") for n, b in peaks.items()),
        _row(
            "Each added stream",
            f"{stream_mb:.2f} MB",
            f"{_MAX_STREAM_MB} MB",
            stream_mb <= _MAX_STREAM_MB,
        ),
        *(
            _row(
                f"A file of {file.hours:g} h",
                f"{file.peak_bytes / 1e6:.0f} MB, {file.cpu_seconds:.1f} CPU s, {file.words} words",
            )
            for file in (short, long)
        ),
        _row("The longer file's memory", f"{growth:.2f}×", "1×, within 5%", growth <= _TOLERANCE),
        _row(
            "The longer file's time",
            f"{slowdown:.2f}×",
            f"{_LENGTH_RATIO}×, within 5%",
            slowdown <= _LENGTH_RATIO * _TOLERANCE,
        ),
    ]
    figures = {
        "first_start_seconds": first_start,
        "start_seconds": start,
        "peak_bytes_by_streams": peaks,
        "megabytes_per_stream": stream_mb,
        "long_files": [asdict(short), asdict(long)],
    }
    return Findings("Memory and starting", [table(rows)], figures)
