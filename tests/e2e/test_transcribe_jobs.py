"""`parley transcribe` on folders and lists, with --output-dir and --reference."""

import json
import os
import shutil
import subprocess
import time

import pytest
import soundfile


@pytest.fixture
def clip(transcribe, sample, tmp_path):
    """Writes the first two seconds of the sample to a path. `clip.text` is their words."""
    speech, rate = soundfile.read(sample.path)

    def write(name, seconds=2):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speech[: seconds * rate], rate)
        return path

    write.text = transcribe(write("probe.wav")).stdout.strip()
    assert write.text.startswith("the morning train")
    return write


def results_in(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text().strip() for path in files}


def test_a_folder_gives_its_recordings_in_order(transcribe, clip, tmp_path):
    for name in ["in/b.WAV", "in/a/z.flac", "in/.hidden.wav"]:
        clip(name)
    (tmp_path / "in/notes.txt").write_text("not a recording")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "empty").mkdir()
    result = transcribe("empty", "in", cwd=tmp_path, status=1)
    assert result.stdout == f"in/a/z.flac\t{clip.text}\nin/b.WAV\t{clip.text}\n"
    assert "empty: it holds no recordings" in result.stderr


def test_a_list_names_files_and_never_commands(transcribe, clip, tmp_path):
    clip("data/my call.wav")
    lines = [
        "\ufeffone data/my call.wav",
        "",
        "two touch ran |",
        "three\tmy call.wav",
        "one x",
        "4",
    ]
    (tmp_path / "data/wav.scp").write_bytes("\r\n".join(lines).encode())
    result = transcribe("data/wav.scp", "--format", "json", cwd=tmp_path, status=1)
    one, two, three, again, bare = map(json.loads, result.stdout.splitlines())
    assert [(r["key"], r["text"]) for r in (one, three)] == [
        ("one", clip.text),
        ("three", clip.text),
    ]
    assert "line 3: commands in a list are not run; name the audio file" in two["error"]
    assert not (tmp_path / "ran").exists()
    assert "line 1 has the same key" in again["error"]
    assert "line 6" in bare["error"]


def test_results_never_share_a_file_or_leave_the_folder(transcribe, clip, tmp_path):
    out = tmp_path / "deep/out"
    clip("a/x.wav")
    clip("b/x.wav", seconds=0)
    clip("c/sub/x.wav")
    clip("c/sub/x.WAV", seconds=0)
    (tmp_path / "wav.scp").write_text(f"../up a/x.wav\n{tmp_path}/abs a/x.wav\n.. a/x.wav\n")
    assert transcribe("a/x.wav", "--output-dir", out, cwd=tmp_path).stdout == ""
    transcribe("b/x.wav", "c", "wav.scp", "--output-dir", out, cwd=tmp_path)
    results = results_in(out)
    assert [results.pop(name) for name in ("x-2.txt", "sub/x.txt")] == ["", ""]
    assert list(results.values()) == [clip.text] * 5
    assert len(list(tmp_path.rglob("*.txt"))) == 7
    again = transcribe("c", "b/x.wav", "a/x.wav", "--output-dir", out, cwd=tmp_path)
    assert "skipping 4 of 4" in again.stderr


def test_a_killed_job_resumes(parley, model_dir, transcribe, clip, tmp_path):
    late = tmp_path / "late.wav"
    os.mkfifo(late)  # it keeps the job from ending
    out = tmp_path / "out"
    args = [late, clip("early.wav"), "--output-dir", out]
    with subprocess.Popen([parley, "transcribe", "--model", model_dir, *args]) as job:
        deadline = time.monotonic() + 120
        while (
            not (out / "early.txt").exists() and job.poll() is None and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        job.kill()
    assert results_in(out) == {"early.txt": clip.text}
    (out / "early.txt").write_text("kept")
    late.unlink()
    shutil.copy(tmp_path / "early.wav", late)
    transcribe(*args, tmp_path / "missing.wav", status=1)
    results = results_in(out)
    assert results.pop("early.txt") == "kept"
    assert list(results.values()) == [clip.text]


def test_the_word_error_rate(transcribe, sample, tmp_path):
    words = sample.text.upper().split()
    changed = ["A", *words[1:5], "EXTRA", *words[5:-1]]
    (tmp_path / "text").write_text(f"unused words\nsample {' '.join(changed)}\n")
    other = shutil.copy(sample.path, tmp_path / "other.flac")
    result = transcribe(sample.path, other, "--reference", tmp_path / "text")
    count = len(words)
    assert (
        f"WER {300 / count:.2f}% (3 errors in {count} words: 1 substituted, 1 deleted, 1 inserted)"
    ) in result.stderr
    assert "1 without a reference" in result.stderr
    (tmp_path / "prose").write_text(sample.text.capitalize().replace(" please", ".\nPlease") + ".")
    assert "WER 0.00%" in transcribe(other, "--reference", tmp_path / "prose").stderr
