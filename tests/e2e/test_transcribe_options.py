"""`parley transcribe`: phrases, subtitles, channels, live audio and a server."""

import contextlib
import csv
import io
import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
import soundfile

from tests.e2e.server.harness import Server


def ffmpeg(*args, stdin=b""):
    command = ["ffmpeg", "-v", "error", *args, "-"]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def call(sample, tmp_path_factory):
    """The sample on both channels: on the second at once, and on the first 3 s later."""
    speech, rate = soundfile.read(sample.path)
    pause = np.zeros(3 * rate)
    path = tmp_path_factory.mktemp("call") / "call.wav"
    soundfile.write(path, np.stack([np.r_[pause, speech], np.r_[speech, pause]], axis=1), rate)
    return path


def test_phrases_restrict_and_boosts_steer(transcribe, sample, tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("Morning Train\r\nticket\r\n", encoding="utf-16")
    heard = transcribe(sample.path, "--phrases", words).stdout.split()
    assert set(heard) == {"morning", "train", "ticket"}
    words.write_text("mourning 10\n")
    assert "mourning" in transcribe(sample.path, "--boost", words).stdout
    words.write_text("xqzzy\n")
    refused = transcribe(sample.path, sample.path, "--boost", words, status=1)
    assert refused.stderr.count("xqzzy") == 1
    assert str(words) in refused.stderr


def test_alternatives_endpoints_and_timings(transcribe, sample):
    def run(silence):
        flags = ["--alternatives", 3, "--lattice-beam", 10, "--endpoint-silence-ms", silence]
        result = transcribe(sample.path, "--format", "json", "--timings", *flags)
        return json.loads(result.stdout)["segments"], json.loads(result.stderr.splitlines()[-1])

    (segment,), timings = run(5000)
    texts = [other["text"] for other in segment["alternatives"]]
    assert texts[0] == sample.text
    assert len(set(texts)) == 3
    assert len(run(150)[0]) > 1
    assert timings["audio"] == pytest.approx(soundfile.info(sample.path).duration, abs=0.01)
    assert all(timings[stage] > 0 for stage in ("load", "features", "network", "search"))


@pytest.mark.parametrize(("name", "reader"), [("srt", "srt"), ("vtt", "webvtt")])
def test_ffmpeg_reads_the_subtitles(transcribe, sample, name, reader):
    written = transcribe(sample.path, "--format", name, binary=True).stdout
    cues = ffmpeg("-f", reader, "-i", "-", "-f", "srt", stdin=written).decode().strip()
    lines = [line for cue in cues.split("\n\n") for line in cue.splitlines()[2:]]
    assert " ".join(lines) == sample.text
    assert max(map(len, lines)) <= 42
    assert cues.startswith("1\n00:00:00,")


def test_subtitles_follow_the_layout(transcribe, sample):
    flags = ["--max-line-width", 16, "--max-lines", 1]
    cues = transcribe(sample.path, "--format", "srt", *flags).stdout.strip().split("\n\n")
    lines = [line for _, _, line in map(str.splitlines, cues)]
    assert " ".join(lines) == sample.text
    assert max(map(len, lines)) <= 16
    assert "--format srt or vtt" in transcribe(sample.path, *flags, status=2).stderr


def test_csv_has_one_header_and_the_segments_in_order(transcribe, call, tmp_path):
    name = '=1+1,"ü".wav'
    (tmp_path / name).symlink_to(call)
    flags = ["--separate-channels", "--endpoint-silence-ms", 200, "--format"]
    segments = json.loads(transcribe(call, *flags, "json").stdout)["segments"]
    assert [s["channel"] for s in segments] != sorted(s["channel"] for s in segments)
    header = ["file", "channel", "start", "end", "text"]

    def rows(file):
        return [
            [file, str(s["channel"]), f"{s['start']:.3f}", f"{s['end']:.3f}", s["text"]]
            for s in sorted(segments, key=lambda s: s["start"])
        ]

    table = transcribe("missing.wav", name, call, *flags, "csv", cwd=tmp_path, status=1).stdout
    assert list(csv.reader(io.StringIO(table))) == [header, *rows("'" + name), *rows(str(call))]

    soundfile.write(tmp_path / "quiet.wav", [0.0] * 100, 16000)
    transcribe(call, tmp_path / "quiet.wav", *flags, "csv", "--output-dir", tmp_path)
    for stem, expected in [(call.stem, rows(str(call))), ("quiet", [])]:
        text = (tmp_path / f"{stem}.csv").read_text(encoding="utf-8")
        assert text[0] == "\N{BYTE ORDER MARK}"
        assert list(csv.reader(io.StringIO(text[1:]))) == [header, *expected]


def test_separate_channels(transcribe, sample, call):
    def run(name):
        flags = ["--separate-channels", "--endpoint-silence-ms", 200]
        return transcribe(call, *flags, "--format", name).stdout

    result = json.loads(run("json"))
    first, second = ([w for w in result["words"] if w["channel"] == c] for c in (1, 2))
    for words in (first, second):
        assert " ".join(word["word"] for word in words) == sample.text
    assert first[-1]["start"] - second[-1]["start"] == pytest.approx(3, abs=0.1)
    starts = [segment["start"] for segment in result["segments"]]
    assert starts == sorted(starts)
    assert run("text").splitlines() == [f"[{s['channel']}] {s['text']}" for s in result["segments"]]
    times = [line for line in run("vtt").splitlines() if "-->" in line]
    assert len(times) >= 4
    assert times == sorted(times)


@pytest.mark.parametrize("encoding", ["pcm_s16le", "pcm_f32le", "mulaw", "alaw"])
def test_raw_audio(transcribe, sample, encoding):
    raw = ffmpeg("-i", sample.path, "-ar", "22050", "-ac", "2", "-f", encoding.removeprefix("pcm_"))
    flags = ["--encoding", encoding, "--sample-rate", 22050, "--channels", 2]
    assert transcribe("-", *flags, stdin=raw).stdout == sample.text + "\n"


@contextlib.contextmanager
def live(parley, model_dir, *flags):
    command = [parley, "transcribe", "--model", model_dir, "--live", "-", *flags]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_live_words_come_while_the_pipe_is_open(parley, model_dir, sample):
    wav = ffmpeg("-i", sample.path, "-f", "wav")
    with live(parley, model_dir) as process:
        process.stdin.write(wav[:96_000])
        assert any(line.startswith(b"partial: the morning train") for line in process.stderr)
        output, _ = process.communicate(wav[96_000:])
    assert (output.decode().split(), process.returncode) == (sample.text.split(), 0)


def test_an_interrupt_gives_the_last_live_words(parley, model_dir, sample):
    raw = ffmpeg("-i", sample.path, "-f", "s16le")
    with live(parley, model_dir, "--sample-rate", "16000", "--format", "json") as process:
        process.stdin.write(raw[:96_000])
        partial = next(r for r in map(json.loads, process.stdout) if "train" in r["text"])
        assert not partial["final"]
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(raw[96_000:128_000])
        last = json.loads(process.stdout.readlines()[-1])
        assert process.wait(120) == 0
    assert last["final"]
    assert last["text"].startswith("the morning train")


def test_a_terminal_gets_a_progress_bar_that_is_erased(parley, model_dir, sample):
    ours, theirs = pty.openpty()
    command = [parley, "transcribe", "--model", model_dir, sample.path]
    env = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert b"\r[====" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_a_server_gives_the_same_results(parley, transcribe, model_dir, sample, call):
    with Server(parley, "--model", f"english={model_dir}") as server:
        remote = ["transcribe", "--server", server.address, "--model"]
        for args in (
            [sample.path, call],
            [call, "--format", "srt", "--separate-channels"],
            [sample.path, "--live"],
        ):
            assert parley(*remote, "english", *args).stdout == transcribe(*args).stdout
        args = [call, "--format", "json", "--alternatives", 2]
        there, here = (
            json.loads(result.stdout, parse_float=number)
            for result, number in [
                (parley(*remote, "english", *args), float),
                # The server has rounded its numbers already.
                (transcribe(*args), lambda text: pytest.approx(float(text), abs=0.0011)),
            ]
        )
        assert there == here
        assert "french" in parley(*remote, "french", sample.path, status=1).stderr


@pytest.mark.parametrize(
    ("text", "line"), [("```\nsome words\n```\n", 1), ("some\nwords\n\x1a", 3)]
)
def test_a_fence_or_a_dos_end_mark_is_not_scored_as_words(
    parley, model_dir, sample, tmp_path, text, line
):
    reference = tmp_path / "reference.txt"
    reference.write_text(text)
    done = parley(
        "transcribe", "--model", model_dir, "--reference", reference, sample.path, status=1
    )
    assert f"line {line}: this has a Markdown fence or a DOS end mark" in done.stderr
