"""Three replicas behind the HAProxy of deploy/haproxy.cfg, and the C++ client as their user."""

import json
import os
import random
import shutil
import socket
import subprocess
import threading

import numpy as np

from tests.e2e.conftest import ROOT
from tests.e2e.server.harness import PATIENCE
from tests.e2e.server.wire import open_sequences, wait_until


class Cluster:
    """Each replica has a loopback address of its own, so nobody takes its ports in a restart."""

    def __init__(self, serve, folder):
        assert shutil.which("haproxy"), "haproxy is missing; on Debian: apt-get install haproxy"
        self._serve = serve
        self._hosts = [
            f"127.{random.randint(1, 254)}.{random.randint(1, 254)}.{i}" for i in (1, 2, 3)
        ]
        self._ports = {"grpc": 0, "http": 0}
        self._log = folder / "haproxy.log"
        self._proxy = None
        self.replicas = []

    def start(self):
        self.replicas.append(first := self._start_replica(0))
        self._ports = {
            "grpc": first.address.split(":")[1],
            "http": first.http_address.split(":")[1],
        }
        self.replicas.extend(self._start_replica(index) for index in (1, 2))
        env = {f"PARLEY_REPLICA_{i + 1}": host for i, host in enumerate(self._hosts)}
        env |= {f"PARLEY_{name.upper()}_PORT": port for name, port in self._ports.items()}
        with (
            socket.create_server(("127.0.0.1", 0)) as grpc,
            socket.create_server(("127.0.0.1", 0)) as http,
            self._log.open("w") as log,
        ):
            self.address, self.http_address = (
                f"127.0.0.1:{each.getsockname()[1]}" for each in (grpc, http)
            )
            env |= {"PARLEY_GRPC_BIND": f"fd@{grpc.fileno()}"}
            env |= {"PARLEY_HTTP_BIND": f"fd@{http.fileno()}"}
            self._proxy = subprocess.Popen(
                ["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"],
                env=os.environ | env,
                pass_fds=[grpc.fileno(), http.fileno()],
                stderr=log,
            )

    def stop(self):
        for process in filter(None, [self._proxy, *(each.process for each in self.replicas)]):
            process.kill()
            process.wait()

    def _start_replica(self, index):
        ports = [flag for name, port in self._ports.items() for flag in (f"--{name}-port", port)]
        return self._serve("--host", self._hosts[index], *ports)

    def await_state(self, index, state):
        """As HAProxy last logged it: UP, stopping or DOWN."""
        mark = f"Server streams/replica{index + 1} is "
        wait_until(lambda: self._log.read_text().rpartition(mark)[2].startswith(state))

    def restart(self, index):
        self.replicas[index].process.wait(PATIENCE)
        self.await_state(index, "DOWN")
        self.replicas[index] = self._start_replica(index)
        self.await_state(index, "UP")

    def loads(self):
        """The open sequences of each replica."""
        return [
            open_sequences(each) if each.process.poll() is None else 0 for each in self.replicas
        ]

    def kill_the_busy_one(self):
        wait_until(lambda: sorted(self.loads())[:2] == [0, 0])
        loads = self.loads()
        index = loads.index(max(loads))
        assert loads[index] > 0
        self.replicas[index].process.kill()
        self.replicas[index].process.wait()
        return index


class Driver:
    """Runs client/tests/replica_driver.cc."""

    def __init__(self, program, address, kind, folder):
        self._audio = folder / f"{id(self)}.f32"
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [program, address, kind], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )
        self.finals = []

    def ask(self, line):
        watchdog = threading.Timer(PATIENCE, self.process.kill)
        watchdog.start()
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        watchdog.cancel()
        assert answer, self.process.stderr.read()
        return json.loads(answer)

    def hear(self, samples):
        """None ends the recording."""
        if samples is not None:
            samples.astype(np.float32).tofile(self._audio)
        results = self.ask("" if samples is None else self._audio)
        self.finals += [result for result in results if result["final"]]

    @property
    def text(self):
        return " ".join(result["text"] for result in self.finals if result["text"])

    def close(self):
        """Gives how often it has tried to reconnect."""
        _, errors = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, errors
        return errors.count("attempt:")
