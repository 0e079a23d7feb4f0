"""Bytes on a socket, for what no stock client would send."""

import http.client
import io
import socket
import time
import wave

import numpy as np
from websockets.sync.client import connect

from tests.e2e.server.harness import PATIENCE, RATE


def dial(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def exchange(address, request):
    """All that the server sends until it closes."""
    with dial(address) as connection:
        connection.sendall(request)
        return read_to_end(connection)


def fetch(address, path, method="GET", body=None, **headers):
    """The response, with its `body` read. An underscore in a header's name is a dash."""
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    try:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        return response
    finally:
        connection.close()


def vosk_socket(server, path="/", **options):
    url = f"ws://{server.address_of('Vosk')}{path}"
    return connect(url, proxy=None, open_timeout=PATIENCE, max_size=None, **options)


def open_sequences(server):
    lines = fetch(server.metrics_address, "/metrics").body.decode().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("parley_open_sequences"))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def resampled(samples, rate):
    count = len(samples) * rate // RATE
    spectrum = np.fft.rfft(samples)[: count // 2 + 1]
    return (np.fft.irfft(spectrum, count) * count / len(samples)).astype(np.int16)


def wav_file(samples, rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()
