"""`parley transcribe` with the real model."""

import json
import os
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
import soundfile

from tests.models import tools
from tests.support.file_server import FileServer


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def convert(source, target, *options):
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-i", source, *options, target], check=True
    )
    return target


def test_one_file_gives_its_words_alone(transcribe, sample):
    assert transcribe(sample.path).stdout == sample.text + "\n"


def test_standard_input(transcribe, sample):
    flags = ["--threads", 1, "--precision", "fp32", "--beam", 12, "--max-active", 4000]
    result = transcribe("-", *flags, "--lattice-beam", 3, stdin=sample.path.read_bytes())
    assert result.stdout == sample.text + "\n"


def test_a_narrow_beam_reaches_the_search(transcribe, sample):
    assert transcribe(sample.path, "--beam", 0.1, "--max-active", 2).stdout != sample.text + "\n"


def test_formats_and_rates_give_the_same_words_and_times(transcribe, sample, tmp_path):
    files = [
        sample.path,
        convert(sample.path, tmp_path / "stereo.wav", "-ar", "48000", "-ac", "2"),
        convert(sample.path, tmp_path / "a.mp3", "-ar", "44100"),
        convert(sample.path, tmp_path / "a.opus"),
        convert(sample.path, tmp_path / "a.m4a"),
    ]
    results = json_lines(transcribe(*files, "--format", "json"))
    assert [result["file"] for result in results] == list(map(str, files))
    starts = [word["start"] for word in results[0]["words"]]
    for result in results:
        assert result["text"] == sample.text
        assert result["duration"] == pytest.approx(soundfile.info(sample.path).duration, abs=0.07)
        assert [word["start"] for word in result["words"]] == pytest.approx(starts, abs=0.1)


def test_json_has_a_segment_for_each_utterance(transcribe, sample, tmp_path):
    speech, rate = soundfile.read(sample.path)
    pause = np.random.default_rng(0).normal(0, 1e-4, 3 * rate)
    soundfile.write(tmp_path / "twice.wav", np.concatenate([speech, pause, speech]), rate)
    (result,) = json_lines(transcribe(tmp_path / "twice.wav", "--format", "json"))
    assert list(result) == ["file", "duration", "text", "words", "segments"]
    assert result["text"] == f"{sample.text} {sample.text}"
    assert " ".join(word["word"] for word in result["words"]) == result["text"]
    assert " ".join(segment["text"] for segment in result["segments"]) == result["text"]
    assert len(result["segments"]) >= 2
    assert all(0 < word["confidence"] <= 1 for word in result["words"])
    for spans in (result["words"], result["segments"]):
        times = [0, *(span[key] for span in spans for key in ("start", "end")), result["duration"]]
        assert times == sorted(times)
    last, last_again = (result["words"][i] for i in (len(sample.text.split()) - 1, -1))
    shift = (len(speech) + len(pause)) / rate
    assert last_again["start"] - last["start"] == pytest.approx(shift, abs=0.1)


def test_ctm_has_a_distinct_one_word_key_for_each_file(transcribe, sample, tmp_path):
    spaced = shutil.copy(sample.path, tmp_path / "my call.flac")
    output = transcribe(sample.path, spaced, sample.path, "--format", "ctm").stdout
    rows = [line.split(" ") for line in output.splitlines()]
    keys = ["sample", "my_call", "sample-2"]
    expected = [(key, "1", word) for key in keys for word in sample.text.split()]
    assert [(key, channel, word) for key, channel, _, _, word, _ in rows] == expected
    assert all(float(row[3]) > 0 and float(row[2]) + float(row[3]) < 8.01 for row in rows)


def test_kaldi_reads_the_lattice_archive(transcribe, sample, model_dir, tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 16000)
    files = [sample.path, tmp_path / "empty.wav", sample.path]
    archive = transcribe(*files, "--format", "lattice", binary=True).stdout
    grammar = model_dir / "graph/Gr.fst"
    symbols = tools.run("fstsymbols", "--save_osymbols=/dev/stdout", grammar, os.devnull).decode()
    words = {number: word for word, number in map(str.split, symbols.splitlines())}
    paths = tools.run("lattice-best-path", "ark:-", "ark,t:-", stdin=archive).decode()
    rows = map(str.split, paths.splitlines())
    found = {key: " ".join(words[number] for number in numbers) for key, *numbers in rows}
    assert found.pop("empty", "") == ""
    assert found == {"sample": sample.text, "sample-2": sample.text}


def test_bad_files_do_not_stop_the_others(transcribe, sample, tmp_path):
    (tmp_path / "notes.wav").write_text("not a recording")
    (tmp_path / "cut.flac").write_bytes(sample.path.read_bytes()[:80_000])
    soundfile.write(tmp_path / "short.wav", np.zeros(100), 16000)
    odd = os.fsdecode(b'caf\xe9 "1"\n.flac')
    shutil.copy(sample.path, tmp_path / odd)
    names = ["missing.wav", "notes.wav", "cut.flac", "short.wav", odd]
    result = transcribe(*names, "--format", "json", cwd=tmp_path, status=1)
    missing, notes, cut, short, good = json_lines(result)
    for failed in (missing, notes):
        assert list(failed) == ["file", "error"]
        assert failed["error"].startswith(failed["file"])
        assert failed["error"] in result.stderr
    assert cut["text"].startswith("the morning train leaves the station")
    assert "truncated" in cut["warnings"][0]
    assert cut["warnings"][0] in result.stderr
    assert (short["text"], short["words"], short["segments"]) == ("", [], [])
    assert (good["file"], good["text"]) == ('caf\ufffd "1"\n.flac', sample.text)
    assert "2 of 5 files failed" in result.stderr


def test_many_files_come_out_in_order(transcribe, sample, tmp_path):
    speech, rate = soundfile.read(sample.path)
    soundfile.write(tmp_path / "start.wav", speech[: 3 * rate], rate)
    soundfile.write(tmp_path / "empty.wav", speech[:0], rate)
    start = transcribe(tmp_path / "start.wav").stdout.strip()
    assert start.startswith("the morning train")
    texts = {str(sample.path): sample.text, "start.wav": start, "empty.wav": ""}
    files = [str(sample.path), *["start.wav", "empty.wav"] * 20]
    output = transcribe(*files, "--threads", 1, cwd=tmp_path).stdout
    assert output.splitlines() == [f"{file}\t{texts[file]}" for file in files]


def test_a_full_disk_is_a_failure(parley, model_dir, sample):
    with open("/dev/full", "wb") as full:
        command = [parley, "transcribe", "--model", model_dir, sample.path]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


def test_a_folder_without_a_model_is_named(parley, sample, tmp_path):
    result = parley("transcribe", "--model", tmp_path, sample.path, status=1)
    assert str(tmp_path) in result.stderr
    assert result.stdout == ""


def test_the_first_use_downloads_a_vosk_model(parley, model_dir, sample, tmp_path):
    archive = tmp_path / "model.zip"
    with zipfile.ZipFile(archive, "w") as out:
        for path in model_dir.rglob("*"):
            out.write(path, path.relative_to(model_dir.parent))
    with FileServer() as site:
        site.files["/vosk-model-small-en-us-0.15.zip"] = archive.read_bytes()
        env = {"PARLEY_CACHE": tmp_path, "PARLEY_VOSK_URL": site.url, "no_proxy": "127.0.0.1"}
        done = parley("transcribe", "--model", "vosk-model-small-en-us-0.15", sample.path, env=env)
        assert done.stdout == sample.text + "\n"
