"""The server with the commands of the Dockerfile and the systemd unit. No image or unit is run."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.e2e.server.deploy.manifests import (
    DEPLOY,
    EXIT_SECONDS,
    Deployed,
    image,
    image_command,
    on_loopback,
    variables,
)
from tests.e2e.server.harness import FREE_PORTS, MODEL
from tests.e2e.server.wire import fetch


def refusal(parley, args=None):
    """Why the image does not start. That comes before any model is fetched."""
    env = {"PARLEY_SERVE_HOST": on_loopback(variables(image()["ENV"])["PARLEY_SERVE_HOST"])}
    return parley(*image_command(args), *FREE_PORTS, env=env, status=2).stderr


@pytest.fixture
def run_image(parley, model_dir, tmp_path, monkeypatch):
    (tmp_path / "model").symlink_to(model_dir)
    (tmp_path / "etc/parley").mkdir(parents=True)
    (tmp_path / "etc/parley/keys").write_text("sk-test\n")

    def run(args):
        command = [*image_command(args), "--model", f"{MODEL}=/model"]
        return Deployed(parley, command, variables(image()["ENV"]), tmp_path, monkeypatch)

    return run


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (None, "--no-api-key"),
        ("--model other", "--no-api-key"),
        ("--management-key-file keys --open-metrics", "--no-api-key"),
        ("--wyoming-port 0", "--no-api-key"),
        ("--wyoming-port 0 --api-key-file keys", "Wyoming carries no API key"),
        ("--no-api-key --api-key-file keys", "leave one out"),
    ],
)
def test_the_image_opens_nothing_without_a_key_or_a_word(parley, flags, remedy):
    assert remedy in refusal(parley, flags and ["serve", *flags.split()])


def test_the_commands_in_the_image_s_refusal_work(parley, run_image):
    keyed, keyless = re.findall(r"`docker run (.*?) parley (serve .*?)`", refusal(parley))
    assert ":/etc/parley/keys:" in keyed[0] and "-p 127.0.0.1:" in keyless[0]
    for args, status in [(keyed[1], 401), (keyless[1], 200)]:
        with run_image(args.split()) as server:
            assert server.address.startswith(on_loopback(server.host))
            assert fetch(server.http_address, "/v1/models").status == status
            assert fetch(server.metrics_address, "/metrics").status == status
            assert fetch(server.http_address, "/v2", authorization="Bearer sk-test").status == 200


def test_the_image_takes_a_user_s_own_host(run_image):
    with run_image(["serve", "--host", "127.0.0.1", "--wyoming-port", "10300"]) as server:
        assert server.address.startswith("127.0.0.1:")
        assert fetch(server.http_address, "/v1/models").status == 200


def test_the_image_serves_and_its_health_check_tells_when(run_image, speech, sample):
    instructions = image()
    assert re.fullmatch(r"[1-9]\d*:\d+", instructions["USER"])
    env = variables(instructions["ENV"])
    folders = [Path(value) for value in env.values() if value.startswith("/")]
    assert folders and all(folder.is_relative_to(instructions["VOLUME"]) for folder in folders)
    with run_image([*image_command(), "--api-key-file", "/etc/parley/keys"]) as server:
        assert server.host == "0.0.0.0"
        assert set(map(int, instructions["EXPOSE"].split())) == set(server.ports)
        check = instructions["HEALTHCHECK"].split("CMD")[1]
        check = json.loads(re.sub(r"127\.0\.0\.1:(\d+)", lambda port: server.at(port[1]), check))
        stream = server.stream(headers={"authorization": "Bearer sk-test"})
        stream.ask(speech, start=True)
        assert subprocess.run(check).returncode == 0
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("stopping")
        assert subprocess.run(check).returncode != 0
        assert stream.ask(speech[:0], end=True).text == sample.text


def test_the_unit_serves_with_the_settings_of_the_manual(
    parley, model_dir, tmp_path, monkeypatch, speech, sample
):
    manual = (DEPLOY.parent / "docs/guides/install.md").read_text()
    text = (DEPLOY / "parley.service").read_text() + re.search(r"```ini(.*?)```", manual, re.S)[1]
    settings = re.findall(r"^(\w+)=(.*)", text.replace("%d", "/credentials"), re.M)
    unit = dict(settings)
    env = variables(" ".join(value for name, value in settings if name == "Environment"))
    assert env["PARLEY_CACHE"] == f"/var/cache/{unit['CacheDirectory']}"

    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials" / unit["LoadCredential"].split(":")[0]).write_text("sk-test\n")
    (tmp_path / "srv/models").mkdir(parents=True)
    (tmp_path / "srv/models/english").symlink_to(model_dir)
    command = shlex.split(unit["ExecStart"].replace("$PARLEY_FLAGS", env["PARLEY_FLAGS"]))
    with Deployed(parley, command[1:], env, tmp_path, monkeypatch) as server:
        assert server.infer(speech, headers={"authorization": "Bearer sk-test"}).text == sample.text
        assert int(unit["TimeoutStopSec"]) > server.exit_timeout + EXIT_SECONDS
