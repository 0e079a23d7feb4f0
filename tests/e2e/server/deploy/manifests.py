"""Reads the files of deploy/, and starts the real server as they say, on loopback."""

import json
import re
import shlex

from tests.e2e.conftest import ROOT
from tests.e2e.server.harness import Server

DEPLOY = ROOT / "deploy"
PORT_FLAGS = {
    "--http-port": "HTTP",
    "--grpc-port": "gRPC",
    "--metrics-port": "metrics",
    "--vosk-port": "Vosk",
    "--wyoming-port": "Wyoming",
}
# After --exit-timeout-secs, the server may take this long to end work that it cannot interrupt.
EXIT_SECONDS = 3


def image():
    """The instructions of the Dockerfile's last stage, by name."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return dict(re.findall(r"^([A-Z]+) (.*)", text.rsplit("\nFROM ", 1)[1], re.M))


def image_command(args=None):
    command = json.loads(image()["ENTRYPOINT"]) + (args or json.loads(image()["CMD"]))
    return command[command.index("parley") + 1 :]


def variables(text):
    return dict(each.split("=", 1) for each in shlex.split(text))


def on_loopback(value):
    return value.replace("0.0.0.0", "127.0.0.2")


def flag_and_value(word):
    return word.split("=", 1) if word.startswith("--") else [word]


class Deployed(Server):
    """A server whose absolute paths lie under `root`, and whose ports are free ones of loopback."""

    def __init__(self, parley, command, env, root, monkeypatch):
        assert command[0] == "serve"
        self.host = env.get("PARLEY_SERVE_HOST", "127.0.0.1")
        self.ports = {8000: "HTTP", 8001: "gRPC", 8002: "metrics"}
        self.exit_timeout = 30
        flags = []
        words = iter(word for each in command[1:] for word in flag_and_value(each))
        for word in words:
            if word == "--host":
                self.host = next(words)
                flags += [word, "127.0.0.1"]
            elif protocol := PORT_FLAGS.get(word):
                self.ports = {port: was for port, was in self.ports.items() if was != protocol}
                self.ports[int(next(words))] = protocol
                if protocol in ("Vosk", "Wyoming"):
                    flags += [word, 0]
            elif word == "--exit-timeout-secs":
                self.exit_timeout = int(next(words))
                flags += [word, self.exit_timeout]
            else:
                flags.append(re.sub(r"(^|=)/", rf"\1{root}/", word))
        for name, value in env.items():
            monkeypatch.setenv(name, re.sub(r"^/", f"{root}/", on_loopback(value)))
        super().__init__(parley, *flags)

    def at(self, port):
        """The address that stands for one of the declared ports."""
        return self.address_of(self.ports[int(port)])
