"""The server with the commands of the Dockerfile and the systemd unit. No image or unit is run."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

from tests.e2e.server.deploy.manifests import (
    DEPLOY,
    EXIT_SECONDS,
    Deployed,
    image,
    image_command,
    variables,
)
from tests.e2e.server.harness import MODEL


def test_the_image_serves_and_its_health_check_tells_when(
    parley, model_dir, tmp_path, monkeypatch, speech, sample
):
    instructions = image()
    assert re.fullmatch(r"[1-9]\d*:\d+", instructions["USER"])
    env = variables(instructions["ENV"])
    assert all(Path(folder).is_relative_to(instructions["VOLUME"]) for folder in env.values())
    (tmp_path / "model").symlink_to(model_dir)
    command = [*image_command(), "--model", f"{MODEL}=/model"]
    with Deployed(parley, command, env, tmp_path, monkeypatch) as server:
        assert server.host == "0.0.0.0"
        assert set(map(int, instructions["EXPOSE"].split())) == set(server.ports)
        check = instructions["HEALTHCHECK"].split("CMD")[1]
        check = json.loads(re.sub(r"127\.0\.0\.1:(\d+)", lambda port: server.at(port[1]), check))
        stream = server.stream()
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
