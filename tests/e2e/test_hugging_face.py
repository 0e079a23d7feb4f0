"""Downloads from a Hugging Face hub on loopback, into a cache shared with huggingface_hub."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.faults import DAMAGES, disk_of, mounted, read_only
from tests.support.mock_hub import MockHub, Storage
from tests.support.mock_hub import tiny_checkpoint as model

NAME = "acme/tiny-chat"
INDEX = "model.safetensors.index.json"
SETTINGS = {name: data for name, data in model().items() if name != "model.safetensors"}
UNNEEDED = {"README.md": b"#", "pytorch_model.bin": b"x", "onnx/model.safetensors": b"y"}


def sharded(*shards):
    index = json.dumps({"weight_map": {f"t{i}": name for i, name in enumerate(shards)}})
    return SETTINGS | {INDEX: index.encode()} | {name: name.encode() for name in shards}


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(str(folder).strip()).iterdir()}


def listed(parley):
    return [line.split()[0] for line in parley("models").stdout.splitlines()]


def huggingface_hub(code):
    """Runs in a process of its own, because the library reads its variables once."""
    command = [sys.executable, "-c", f"from huggingface_hub import *\n{code}"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def download(*names, revision="main"):
    """As another program does."""
    huggingface_hub(f"""
for name in {names}:
    hf_hub_download("{NAME}", name, revision="{revision}")""")


def scanned():
    """The refs and file names of each revision, once huggingface_hub has found the cache valid."""
    seen = huggingface_hub("""
import json
scan = scan_cache_dir()
assert not scan.warnings, scan.warnings
print(json.dumps(sorted([*sorted(one.refs), *sorted(file.file_name for file in one.files)]
                        for repo in scan.repos for one in repo.revisions)))""")
    return json.loads(seen)


def contents(cache):
    return {p: p.read_bytes() for p in cache.glob("models--*/**/*") if p.is_file()}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/hub"


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    with Storage() as storage, MockHub(storage) as server:
        server.commit = server.publish(NAME, model() | UNNEEDED)
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        monkeypatch.setenv("HF_HOME", str(cache.parent))
        monkeypatch.setenv("PARLEY_CACHE", str(tmp_path / "parley"))
        monkeypatch.setenv("PARLEY_DOWNLOAD_RETRIES", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def test_pull_list_and_remove(parley, hub, cache):
    first = parley("pull", NAME)
    assert first.stdout == f"{cache}/models--acme--tiny-chat/snapshots/{hub.commit}\n"
    assert files_in(first.stdout) == model()
    assert "(100%)" in first.stderr
    hub.requests.clear()
    again = parley("pull", NAME)
    assert (again.stdout, again.stderr, len(hub.requests)) == (first.stdout, "", 1)
    assert parley("models").stdout.split() == [NAME, "1.2", "MB", first.stdout.strip()]
    parley("models", "remove", NAME)
    assert list(cache.glob("models--*")) == []
    assert "has no model" in parley("models", "remove", NAME, status=1).stderr


def test_huggingface_hub_reads_our_cache(parley, hub):
    folder = parley("pull", NAME).stdout.strip()
    seen = huggingface_hub(f"""
print(hf_hub_download("{NAME}", "model.safetensors", local_files_only=True))
scan = scan_cache_dir()
print(scan.warnings, [(repo.repo_id, repo.nb_files, *repo.refs) for repo in scan.repos])""")
    assert seen.splitlines() == [f"{folder}/model.safetensors", f"[] [('{NAME}', 4, 'main')]"]


def test_we_read_the_cache_of_huggingface_hub(parley, hub):
    download(*model(), revision=hub.commit)
    hub.requests.clear()
    assert listed(parley) == [f"{NAME}@{hub.commit}"]
    assert files_in(parley("pull", NAME).stdout) == model()
    assert [path for _, path, _ in hub.requests] == [f"/api/models/{NAME}/revision/main"]


def test_revisions_share_their_blobs(parley, hub, cache):
    changed = model() | {"config.json": SETTINGS["config.json"] + b" "}
    commit = hub.publish(NAME, changed, "refs/pr/1")
    main, other, pinned = parley(
        "pull", NAME, f"{NAME}@refs/pr/1", f"{NAME}@{commit}"
    ).stdout.split()
    assert (files_in(other), pinned, hub.storage.starts) == (changed, other, [0])
    assert listed(parley) == [NAME, f"{NAME}@refs/pr/1"]
    parley("models", "remove", f"{NAME}@refs/pr/1")
    assert (listed(parley), files_in(main)) == ([NAME], model())
    assert len(list(cache.glob("*/blobs/*"))) == len(model())


@pytest.mark.parametrize("case", ["pickled", "bert", "quantized"])
def test_remove_leaves_what_is_not_listed(parley, hub, cache, case):
    files = {
        "pickled": SETTINGS | {"pytorch_model.bin": b"x"},
        "bert": model() | {"config.json": b'{"model_type": "bert"}'},
        "quantized": model()
        | {"config.json": SETTINGS["config.json"][:-1] + b', "quantization": {}}'},
    }[case]
    commit = hub.publish(NAME, files)
    download(*files)
    before = contents(cache)
    assert listed(parley) == []
    for name in (NAME, f"{NAME}@main", f"{NAME}@{commit}"):
        assert "has no model" in parley("models", "remove", name, status=1).stderr
    assert contents(cache) == before


def test_remove_takes_only_the_files_that_parley_reads(parley, hub, cache):
    others = {"README.md": bytes(500_000), "onnx/config.json": SETTINGS["config.json"]}
    hub.publish(NAME, model() | others)
    hub.publish(NAME, SETTINGS | {"pytorch_model.bin": b"x"}, "old")
    download(*others)
    download("tokenizer.json", "pytorch_model.bin", revision="old")
    (cache / "models--acme--tiny-chat/blobs/0123.incomplete").write_bytes(b"being fetched")
    before = contents(cache)
    parley("pull", NAME)
    assert parley("models").stdout.split()[:2] == [NAME, "1.2"]
    parley("models", "remove", NAME)
    assert (contents(cache), listed(parley)) == (before, [])
    assert scanned() == [
        ["main", "README.md", "config.json"],
        ["old", "pytorch_model.bin", "tokenizer.json"],
    ]


def test_remove_takes_only_the_named_revision(parley, hub):
    hub.publish(NAME, model(1), "v1")
    _, other = parley("pull", NAME, f"{NAME}@v1").stdout.split()
    parley("models", "remove", NAME)
    assert f"did you mean {NAME}@v1?" in parley("models", "remove", NAME, status=1).stderr
    assert (files_in(other), scanned()) == (model(1), [["v1", *sorted(model())]])


@pytest.mark.parametrize("shared", [False, True])
def test_an_unfinished_download_is_removed_alone(parley, hub, cache, shared):
    files = sharded("a.safetensors", "b.safetensors") | {"b.safetensors": bytes(5000)}
    hub.publish(NAME, files | UNNEEDED)
    if shared:
        download("config.json", "pytorch_model.bin")
    before = contents(cache)
    hub.storage.drop_at = 1000
    parley("pull", NAME, status=1)
    assert scanned() == [["main", "config.json", "pytorch_model.bin"]] * shared
    parley("models", "remove", NAME)
    assert (contents(cache), listed(parley)) == (before, [])


def test_a_branch_that_moves_during_a_download_leaves_nothing_behind(parley, hub, cache):
    hub.storage.drop_at = 1000
    parley("pull", NAME, status=1)
    hub.storage.drop_at = None
    hub.publish(NAME, model() | {"chat_template.jinja": b"new"})
    parley("pull", NAME)
    parley("models", "remove", NAME)
    assert (list(cache.glob("models--*")), hub.storage.starts[-1]) == ([], 1000)


@pytest.mark.parametrize("link", ["files", "folder"])
def test_remove_follows_no_link_out_of_the_cache(parley, hub, cache, tmp_path, link):
    own, snapshot = tmp_path / "own", cache / "models--acme--tiny-chat/snapshots" / hub.commit
    own.mkdir()
    (snapshot if link == "files" else snapshot.parent).mkdir(parents=True)
    for name, data in model().items():
        (own / name).write_bytes(data)
        if link == "files":
            (snapshot / name).symlink_to(own / name)
    if link == "folder":
        snapshot.symlink_to(own)
    parley("models", "remove", f"{NAME}@{hub.commit}")
    assert (files_in(own), list(cache.glob("models--*"))) == (model(), [])


def test_follows_a_branch_and_survives_a_failed_update(parley, hub):
    parley("pull", NAME)
    hub.publish(NAME, model(1))
    hub.storage.drop_at = 1000
    assert files_in(parley("pull", NAME).stdout) == model()
    hub.storage.drop_at = None
    assert files_in(parley("pull", NAME).stdout) == model(1)


def test_shards(parley, hub):
    files = sharded("a.safetensors", "b.safetensors")
    hub.publish(NAME, files | {"consolidated.safetensors": b"z"})
    folder = Path(parley("pull", NAME).stdout.strip())
    assert files_in(folder) == files
    (folder / "b.safetensors").unlink()
    parley("pull", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)
    assert files_in(parley("pull", NAME).stdout) == files


@pytest.mark.parametrize("etags", [True, False])
def test_resumes(parley, hub, etags):
    hub.storage.etags = etags
    hub.storage.drop_at = 700_000
    assert "run the command again" in parley("pull", NAME, status=1).stderr
    assert "unfinished" in parley("models").stdout
    parley("pull", f"{NAME}@{hub.commit}", env={"HF_HUB_OFFLINE": 1}, status=1)
    hub.storage.drop_at = None
    assert files_in(parley("pull", NAME).stdout) == model()
    assert hub.storage.starts[-1] == 700_000


@pytest.mark.parametrize("large", [False, True])
def test_a_wrong_checksum_is_not_kept(parley, hub, large):
    files = hub.storage.files if large else hub.files
    intact = dict(files)
    files.update({path: b"?" * len(data) for path, data in intact.items()})
    assert "wrong checksum" in parley("pull", NAME, status=1).stderr
    files.update(intact)
    assert files_in(parley("pull", NAME).stdout) == model()


def test_two_processes_download_once(parley, hub):
    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([parley, "pull", NAME], text=True, **pipes)

    hub.storage.hold_at = 1000
    with start() as first:
        try:
            assert hub.storage.held.wait(60)
            assert "stop it first" in parley("models", "remove", NAME, status=1).stderr
            second = start()
            assert "waiting for another process" in second.stderr.readline()
        finally:
            hub.storage.release.set()
        assert files_in(first.communicate()[0]) == files_in(second.communicate()[0]) == model()
    assert hub.storage.starts == [0]


def test_a_killed_download_leaves_no_model_and_is_continued(parley, hub):
    hub.storage.hold_at = 700_000
    with subprocess.Popen([parley, "pull", NAME], stderr=subprocess.PIPE, text=True) as pull:
        seen = any("(5" in line for line in pull.stderr)
        pull.kill()
    assert seen
    hub.storage.release.set()
    parley("pull", f"{NAME}@{hub.commit}", env={"HF_HUB_OFFLINE": 1}, status=1)
    assert files_in(parley("pull", NAME).stdout) == model()
    assert hub.storage.starts[1] > 500_000


@pytest.mark.parametrize("damaged", [False, True])
def test_a_full_disk_leaves_no_model_and_is_continued(parley, hub, cache, damaged):
    assert "make room" in parley("pull", NAME, under=disk_of(700_000), status=1).stderr
    parley("pull", f"{NAME}@{hub.commit}", env={"HF_HUB_OFFLINE": 1}, status=1)
    if damaged:
        DAMAGES["flipped"](max(cache.glob("*/.parley*/*"), key=lambda part: part.stat().st_size))
    assert files_in(parley("pull", NAME).stdout) == model()
    assert hub.storage.starts == [0, 700_000] + [0] * damaged


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("file", ["tokenizer_config.json", INDEX, "b.safetensors"])
def test_a_damaged_file_alone_is_downloaded_again(parley, hub, file, damage):
    files = sharded("a.safetensors", "b.safetensors") | {"tokenizer_config.json": b'{"a": 2}'}
    hub.publish(NAME, files)
    folder = Path(parley("pull", NAME).stdout.strip())
    DAMAGES[damage](folder / file)
    parley("pull", NAME, env={"HF_HUB_OFFLINE": 1}, status=1)
    hub.requests.clear()
    assert files_in(parley("pull", NAME).stdout) == files
    assert {Path(path).name for _, path, _ in hub.requests} == {"main", file}


@pytest.mark.parametrize("disk", ["same", "other"])
def test_an_edited_file_is_kept_when_it_is_replaced(parley, hub, tmp_path, disk):
    folder = Path(parley("pull", NAME).stdout.strip())
    (folder / "chat_template.jinja").write_bytes(b"my own")
    # No file can be renamed across a mount.
    under = mounted(tmp_path / "parley", tmp_path / "parley")
    log = parley("pull", NAME, under=under if disk == "other" else []).stderr
    kept = tmp_path / "parley/changed/1/chat_template.jinja"
    assert f"is now {kept}" in log
    assert (kept.read_bytes(), files_in(folder)) == (b"my own", model())


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_checksums_cost_no_download(parley, hub, tmp_path, damage):
    folder = parley("pull", NAME).stdout
    records = {record: record.read_bytes() for record in tmp_path.glob("parley/checksums/v1/*")}
    assert len(records) == len(model())
    for record in records:
        DAMAGES[damage](record)
    assert parley("pull", NAME, env={"HF_HUB_OFFLINE": 1}).stdout == folder
    assert {record: record.read_bytes() for record in records} == records


def test_a_read_only_cache_serves_what_is_whole(parley, hub, tmp_path):
    folder = Path(parley("pull", NAME).stdout.strip())
    with read_only(tmp_path) as under:
        unrecorded = {"PARLEY_CACHE": tmp_path / "other"}
        assert parley("pull", NAME, under=under, env=unrecorded).stdout == f"{folder}\n"
    DAMAGES["flipped"](folder / "model.safetensors")
    with read_only(tmp_path) as under:
        error = parley("pull", NAME, under=under, status=1).stderr
    assert "model.safetensors is damaged; cannot download" in error
    assert "HF_HUB_CACHE" in error


def test_works_without_the_hub(parley, hub):
    assert "HF_HUB_OFFLINE" in parley("pull", NAME, env={"HF_HUB_OFFLINE": "1"}, status=1).stderr
    assert hub.requests == []
    folder = parley("pull", NAME).stdout
    hub.requests.clear()
    for variable in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        assert parley("pull", NAME, env={variable: "True"}).stdout == folder
    assert hub.requests == []
    hub.failures = [(503, {})] * 2
    assert parley("pull", NAME).stdout == folder
    assert "HTTP 503" in parley("pull", "acme/other", status=1).stderr
    unreachable = parley("pull", NAME, env={"HF_ENDPOINT": "unreachable://in-tests"})
    assert unreachable.stdout == folder
    assert "using the cached" in unreachable.stderr


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_hub_alone(parley, hub, cache, stored):
    hub.token = "hf_secret"
    assert "is gated" in parley("pull", NAME, status=1).stderr
    assert listed(parley) == []
    for wrong in ("hf_secret2", "hf_secret\nX: 1"):
        error = parley("pull", NAME, env={"HF_TOKEN": wrong}, status=1).stderr
        assert "HF_TOKEN" in error
        assert "hf_secret" not in error
    if stored:
        (cache.parent / "token").write_text("hf_secret\n")
    done = parley("pull", NAME, env={} if stored else {"HF_TOKEN": "hf_secret"})
    assert files_in(done.stdout) == model()
    assert "hf_secret" not in done.stderr
    assert [token for _, _, token in hub.storage.requests] == [None]


@pytest.mark.parametrize("stored", [False, True])
def test_a_stale_token_is_named_and_can_be_held_back(parley, hub, cache, stored):
    file = cache.parent / "token"
    file.parent.mkdir()
    file.write_text("hf_stale" if stored else "hf_good")
    env = {} if stored else {"HF_TOKEN": "hf_stale"}
    error = parley("pull", NAME, env=env, status=1).stderr
    assert f"refuses the token in {file if stored else 'HF_TOKEN'}" in error
    assert not [word for word in ("spelling", "hf_stale") if word in error]
    hub.requests.clear()
    held_back = env | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes"}
    assert files_in(parley("pull", NAME, env=held_back).stdout) == model()
    assert "unset HF_HUB_DISABLE" in parley("pull", "acme/private", env=held_back, status=1).stderr
    assert {token for _, _, token in hub.requests} == {None}
    assert "using the cached" in parley("pull", NAME, env=env).stderr


def test_a_token_that_expires_during_a_download_is_named(parley, hub):
    hub.failures = [None, None, (401, {"X-Error-Message": 'User Access Token "ci" is expired'})]
    error = parley("pull", NAME, env={"HF_TOKEN": "hf_good"}, status=1).stderr
    assert (hub.requests[-1][0], "refuses the token" in error) == ("GET", True)


def test_a_good_token_is_not_blamed_for_a_misspelt_name(parley, hub):
    error = parley("pull", "acme/other", env={"HF_TOKEN": "hf_good"}, status=1).stderr
    assert "check the spelling" in error


def test_hf_hub_cache_moves_the_cache(parley, hub, tmp_path):
    folder = parley("pull", NAME, env={"HF_HUB_CACHE": "~/x", "HOME": tmp_path}).stdout
    assert folder.startswith(f"{tmp_path}/x/models--")


def test_says_what_is_missing(parley, hub, cache):
    hub.publish("acme/pickled", SETTINGS | UNNEEDED)
    assert "check the spelling" in parley("pull", "acme/other", status=1).stderr
    assert "no such branch" in parley("pull", f"{NAME}@v9", status=1).stderr
    assert "no model.safetensors" in parley("pull", "acme/pickled", status=1).stderr
    assert not cache.exists()


@pytest.mark.parametrize("name", ["../x", "a/b/c", "a--b/c", "a/b@", "a/b@../c", "a/b?c", "/b"])
def test_a_bad_name_is_not_sent(parley, hub, tmp_path, name):
    assert "neither a folder nor" in parley("pull", name, cwd=tmp_path, status=1).stderr
    assert hub.requests == []


def test_the_servers_names_are_not_taken_for_paths(parley, hub, tmp_path):
    outside = "../../../outside.safetensors"
    hub.publish(NAME, sharded(outside))
    assert INDEX in parley("pull", NAME, status=1).stderr
    commit = hub.publish(NAME, model(2))
    hub.described[f"/{NAME}/resolve/{commit}/model.safetensors"]["X-Linked-Etag"] = outside
    assert "no checksum" in parley("pull", NAME, status=1).stderr
    for listing in ({"sha": outside}, {"sha": 3, "siblings": 3}, b"<html>", b"[" * 1_000_000):
        hub.listings[NAME]["main"] = listing
        assert "does not answer as a hub" in parley("pull", NAME, status=1).stderr
    assert list(tmp_path.rglob("outside*")) == []
