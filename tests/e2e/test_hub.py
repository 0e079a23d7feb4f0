"""`parley pull` and `parley models`, against a web server on loopback."""

import contextlib
import io
import os
import pty
import random
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.faults import DAMAGES, disk_of, read_only
from tests.support.file_server import FileServer

NAME = "vosk-model-test-0.1"
PATH = f"/{NAME}.zip"


def model_files(seed=0):
    return {"am/final.mdl": random.Random(seed).randbytes(300_000), "conf/é.conf": b"--beam=10\n"}


def zipped(files, prefix=f"{NAME}/"):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(prefix + name if isinstance(name, str) else name, data)
    return out.getvalue()


def files_in(folder):
    folder = Path(str(folder).strip())
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def site(tmp_path, monkeypatch):
    with FileServer() as server:
        server.files[PATH] = zipped(model_files())
        monkeypatch.setenv("PARLEY_VOSK_URL", server.url)
        monkeypatch.setenv("PARLEY_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("PARLEY_DOWNLOAD_RETRIES", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def start_pull(parley):
    return subprocess.Popen(
        [parley, "pull", NAME], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(process, text):
    assert any(text in line for line in process.stderr), f"it ended without saying {text!r}"


def test_pull_list_and_remove(parley, site):
    assert parley("models").stdout == ""
    first = parley("pull", NAME)
    assert files_in(first.stdout) == model_files()
    assert "(100%)" in first.stderr
    again = parley("pull", NAME)
    assert (again.stdout, again.stderr, site.starts) == (first.stdout, "", [0])
    assert parley("models").stdout.split() == [NAME, "0.3", "MB", first.stdout.strip()]
    parley("models", "remove", NAME)
    assert parley("models", "list").stdout == ""
    assert not Path(first.stdout.strip()).exists()
    assert NAME in parley("models", "remove", NAME, status=1).stderr


def test_a_terminal_gets_a_bar(parley, site):
    screen, terminal = pty.openpty()
    with subprocess.Popen([parley, "pull", NAME], stdout=subprocess.PIPE, stderr=terminal) as pull:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while piece := reader.read(4096):
                shown += piece
        assert files_in(pull.stdout.read().decode()) == model_files()
    assert b"[" + b"=" * 40 + b"] 0.3 MB of 0.3 MB (100%)" in shown


@pytest.mark.parametrize("prefix", ["", "other-name/", "./wrapped/"])
def test_the_archive_may_wrap_the_model_or_not(parley, site, prefix):
    site.files[PATH] = zipped(model_files(), prefix)
    assert files_in(parley("pull", NAME).stdout) == model_files()


def test_a_redirect_is_followed_but_not_to_a_file(parley, site, tmp_path):
    local = tmp_path / "local.zip"
    local.write_bytes(site.files[PATH])
    site.redirects[PATH] = local.as_uri()
    parley("pull", NAME, status=1)
    site.files["/moved"] = site.files[PATH]
    site.redirects[PATH] = "/moved"
    assert files_in(parley("pull", NAME).stdout) == model_files()


def test_a_broken_connection_is_continued_at_once(parley, site):
    site.drop_after = 120_000
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert site.starts == [0, 120_000, 240_000]


@pytest.mark.parametrize("change", ["nothing", "the file", "no ranges"])
def test_a_failed_download_is_continued_by_the_next_run(parley, site, change):
    site.drop_at = 100_000
    assert "again to continue" in parley("pull", NAME, status=1).stderr
    assert "unfinished" in parley("models").stdout
    files = model_files(seed=1 if change == "the file" else 0)
    if change == "the file":
        site.files[PATH] = zipped(files)
    site.drop_at, site.ranges, site.starts = None, change != "no ranges", []
    assert files_in(parley("pull", NAME).stdout) == files
    assert site.starts == [100_000 if change == "nothing" else 0]
    assert "unfinished" not in parley("models").stdout


def test_a_killed_download_leaves_no_model_and_is_continued(parley, site):
    site.hold_at = 155_000
    with start_pull(parley) as pull:
        wait_for(pull, "0.2 MB of")
        pull.kill()
    assert "unfinished" in parley("models").stdout
    site.release.set()
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert site.starts[1] > 100_000


def test_a_whole_archive_is_not_fetched_again(parley, site, tmp_path):
    site.drop_at = 100_000
    parley("pull", NAME, status=1)
    # As if the process had been killed while unpacking.
    (archive,) = tmp_path.rglob("archive")
    archive.write_bytes(site.files[PATH])
    (archive.parent / "unpacked/left-over").mkdir(parents=True)
    site.starts = []
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert site.starts == []


def test_two_processes_download_once(parley, site):
    site.hold_at = 1000
    with start_pull(parley) as first:
        assert site.held.wait(60)
        with start_pull(parley) as second:
            try:
                wait_for(second, "waiting for another process")
                assert "stop it first" in parley("models", "remove", NAME, status=1).stderr
            finally:
                site.release.set()
            outputs = [process.communicate()[0] for process in (first, second)]
    assert (first.returncode, second.returncode, site.starts) == (0, 0, [0])
    assert outputs[0] == outputs[1]
    assert files_in(outputs[0]) == model_files()


@pytest.mark.parametrize("step", ["download", "unpack"])
def test_a_full_disk_leaves_no_model_and_loses_nothing(parley, site, step):
    files = model_files() | {"graph/zeros": bytes(600_000)}
    site.files[PATH] = zipped(files)
    room = 100_000 if step == "download" else 500_000
    error = parley("pull", NAME, under=disk_of(room), status=1).stderr
    assert f"cannot {step} {NAME}" in error
    assert "make room" in error
    assert "unfinished" in parley("models").stdout
    assert files_in(parley("pull", NAME).stdout) == files
    assert site.starts == ([0, room] if step == "download" else [0])


@pytest.mark.parametrize("file", ["archive", "archive.validator"])
def test_a_damaged_part_of_a_download_is_not_continued(parley, site, tmp_path, file):
    parley("pull", NAME, under=disk_of(100_000), status=1)
    DAMAGES["zeroed"](next(tmp_path.rglob(file)))
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert site.starts == ([0, 100_000, 0] if file == "archive" else [0, 0])


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_model_is_downloaded_again(parley, site, damage):
    folder = Path(parley("pull", NAME).stdout.strip())
    DAMAGES[damage](folder / "am/final.mdl")
    error = parley("pull", NAME, env={"PARLEY_VOSK_URL": "unreachable://"}, status=1).stderr
    assert f"{folder}/am/final.mdl is damaged; cannot download" in error
    assert (folder / "conf/é.conf").exists()
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert parley("pull", NAME).stderr == ""
    assert site.starts == [0, 0]


def test_an_edited_model_is_kept_when_it_is_replaced(parley, site, tmp_path):
    folder = Path(parley("pull", NAME).stdout.strip())
    edits = {number: {"conf/é.conf": b"--beam=%d" % number, "own": b"x"} for number in (1, 2)}
    for number, files in edits.items():
        for name, data in files.items():
            (folder / name).write_bytes(data)
        assert f"is now {tmp_path}/cache/changed/{number}/{NAME}" in parley("pull", NAME).stderr
        assert files_in(folder) == model_files()
    parley("models", "remove", NAME)
    for number, files in edits.items():
        assert files_in(tmp_path / f"cache/changed/{number}" / NAME) == model_files() | files


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_checksums_cost_at_most_a_download(parley, site, tmp_path, damage):
    parley("pull", NAME)
    DAMAGES[damage](tmp_path / "cache/checksums/v1" / NAME)
    assert files_in(parley("pull", NAME).stdout) == model_files()
    assert parley("pull", NAME).stderr == ""
    assert site.starts == ([0] if damage == "gone" else [0, 0])


def test_an_archive_left_beside_its_model_is_removed(parley, site, tmp_path):
    parley("pull", NAME)
    # As if the process had been killed just before its end.
    work = tmp_path / "cache/downloads/v1" / NAME
    work.mkdir()
    (work / "archive").write_bytes(site.files[PATH])
    parley("pull", NAME)
    assert (work.exists(), site.starts) == (False, [0])


def test_a_read_only_cache_serves_what_is_whole(parley, site, tmp_path):
    folder = Path(parley("pull", NAME).stdout.strip())
    with read_only(tmp_path / "cache") as under:
        assert parley("pull", NAME, under=under).stdout == f"{folder}\n"
    DAMAGES["flipped"](folder / "am/final.mdl")
    with read_only(tmp_path / "cache") as under:
        error = parley("pull", NAME, under=under, status=1).stderr
    assert "final.mdl is damaged; cannot write" in error
    assert "PARLEY_CACHE" in error


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def flipped(data):
    return data[:1000] + bytes([data[1000] ^ 1]) + data[1001:]


BAD_ARCHIVES = {
    "climbs": (lambda tmp: zipped({"../../../../../../escaped": b"x"}), "outside"),
    "absolute": (lambda tmp: zipped({f"{tmp}/escaped": b"x"}, prefix=""), "outside"),
    "link": (lambda tmp: zipped({link("out"): str(tmp), "out/escaped": b"x"}, ""), "link"),
    "expands": (lambda tmp: zipped({"zeros": bytes(20_000_000)}), "more than its limit"),
    "many": (lambda tmp: zipped({str(i): b"" for i in range(10_001)}), "10000"),
    "deep": (lambda tmp: zipped({"a/" * 20 + "b": b"x"}), "16 levels"),
    "empty": (lambda tmp: zipped({"folder/": b""}), "empty"),
    "a web page": (lambda tmp: b"<html>Please log in</html>", "not a sound ZIP"),
    "truncated": (lambda tmp: zipped(model_files())[:-30], "not a sound ZIP"),
    "flipped bit": (lambda tmp: flipped(zipped(model_files())), "not a sound ZIP"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_and_leaves_nothing(parley, site, tmp_path, case):
    make, cause = BAD_ARCHIVES[case]
    site.files[PATH] = make(tmp_path)
    error = parley("pull", NAME, status=1).stderr
    assert f"cannot unpack {NAME}" in error
    assert cause in error
    assert not any(files_in(tmp_path).values())  # only the empty lock file
    assert parley("models").stdout == ""


def test_an_unknown_name_is_explained_without_the_password(parley, site):
    mirror = site.url.replace("//", "//user:secret@")
    error = parley("pull", "vosk-model-typo", status=1, env={"PARLEY_VOSK_URL": mirror}).stderr
    assert f"{site.url}/vosk-model-typo.zip does not exist" in error
    assert "secret" not in error
    assert parley("models").stdout == ""


@pytest.mark.parametrize("source", ["", "./missing", "vosk-model-a/../b", "[a,b]", "x" * 5000])
def test_other_sources_are_not_downloaded(parley, site, source):
    assert f'"{source}" is neither' in parley("pull", source, status=1).stderr


def test_a_folder_is_used_in_place_and_never_removed(parley, site, tmp_path):
    (tmp_path / NAME).mkdir()
    assert parley("pull", NAME, cwd=tmp_path).stdout == f"{NAME}\n"
    for name in (NAME, tmp_path / NAME, ".."):
        parley("models", "remove", name, cwd=tmp_path, status=1)
    assert (tmp_path / NAME).is_dir()
    assert site.starts == []


def test_a_cache_that_cannot_be_written_is_named(parley, site, tmp_path):
    (tmp_path / "cache").write_text("a file")
    error = parley("pull", NAME, status=1).stderr
    assert str(tmp_path / "cache") in error
    assert "PARLEY_CACHE" in error
