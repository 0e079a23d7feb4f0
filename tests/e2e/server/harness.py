"""Starts `parley serve`, and talks to it with the stock Triton client."""

import json
import queue
import re
import subprocess
import threading
import time
import uuid

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

MODEL = "english"
RATE = 16000
PATIENCE = 120  # seconds; only a failing test waits this long
FREE_PORTS = ["--grpc-port", "0", "--http-port", "0", "--metrics-port", "0"]


class Server:
    def __init__(self, parley, *flags):
        # With a limit on load, what a test may do at once would depend on the machine.
        zeros = [f"{flag}=0" for flag in [*FREE_PORTS[::2], "--max-load"] if flag not in flags]
        self.process = subprocess.Popen(
            [parley, "serve", *zeros, *map(str, flags)],
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log = ""
        self._clients = []
        self._changed = threading.Condition()
        self._ended = False
        threading.Thread(target=self._read_log, daemon=True).start()
        try:
            self.address = self.wait_for_log(r"serving gRPC on (\S+:\d+)")[1]
        except BaseException:
            self.process.kill()
            raise

    def address_of(self, protocol):
        found = re.search(rf"serving {protocol} on (\S+:\d+)", self.log)
        assert found, self.log
        return found[1]

    @property
    def http_address(self):
        return self.address_of("HTTP")

    @property
    def metrics_address(self):
        return self.address_of("metrics")

    def _read_log(self):
        with self.process.stderr as lines:
            for line in lines:
                with self._changed:
                    self.log += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def wait_for_log(self, pattern):
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), PATIENCE)
            found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def client(self):
        self._clients.append(triton.InferenceServerClient(self.address))
        return self._clients[-1]

    def stream(self, model=MODEL, headers=None):
        return Stream(self.client(), model, headers)

    def infer(self, audio, model=MODEL, outputs=None, **options):
        """One unary call."""
        with triton.InferenceServerClient(self.address) as client:
            return Response(client.infer(model, inputs(audio), outputs=asked(outputs), **options))

    def answered(self):
        stats = self.client().get_inference_statistics(MODEL).model_stats[0].inference_stats
        return stats.success.count + stats.fail.count

    def close_clients(self):
        while self._clients:
            client = self._clients.pop()
            client.stop_stream(cancel_requests=True)
            client.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Whatever a test did, the server must still stop in good order."""
        self.close_clients()
        if self.process.poll() is None:
            self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log
        finally:
            self.process.kill()


class Response:
    def __init__(self, result):
        self.message = result.get_response()
        arrays = {out.name: result.as_numpy(out.name) for out in self.message.outputs}
        self.outputs = {name: a.item() if a.size == 1 else a for name, a in arrays.items()}

    @property
    def final(self):
        return self.message.parameters["triton_final_response"].bool_param

    @property
    def text(self):
        return self.outputs["TEXT"].decode()

    @property
    def ctm(self):
        return [line.split(" ") for line in self.outputs["CTM"].decode().splitlines()]

    @property
    def result(self):
        return json.loads(self.outputs["RESULT"])


class Stream:
    def __init__(self, client, model, headers):
        self.client = client
        self.model = model
        self.received = queue.SimpleQueue()
        client.start_stream(
            lambda result, error: self.received.put(error or Response(result)), headers=headers
        )

    def send(self, audio, sequence=1, start=False, end=False, outputs=None, **options):
        self.client.async_stream_infer(
            self.model,
            inputs(audio),
            outputs=asked(outputs),
            sequence_id=sequence,
            sequence_start=start,
            sequence_end=end,
            **{"enable_empty_final_response": True} | options,
        )

    def next(self):
        """The next response. An error is raised."""
        item = self.received.get(timeout=PATIENCE)
        if isinstance(item, InferenceServerException):
            raise item
        return item

    def until_finals(self, count):
        responses = []
        while count > 0:
            responses.append(self.next())
            count -= responses[-1].final
        return responses

    def ask(self, audio, sequence=1, **options):
        self.send(audio, sequence, **options)
        return self.until_finals(1)[-1]

    def recognize(self, audio, size, sequence=1, parameters=None, **options):
        """Sends a whole sequence in chunks, without waiting, and returns all its responses."""
        chunks = pieces(audio, size)
        for i, chunk in enumerate(chunks):
            first, last = i == 0, i == len(chunks) - 1
            self.send(
                chunk, sequence, first, last, parameters=parameters if first else None, **options
            )
        return self.until_finals(len(chunks))


def new_token():
    """The header that makes all calls that carry it one client's."""
    return {"parley-client": str(uuid.uuid4())}


def pieces(audio, size):
    return [audio[at : at + size] for at in range(0, max(len(audio), 1), size)]


def tensor(name, array):
    made = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array)


def inputs(audio):
    """Bytes go as AUDIO, samples as WAV_DATA, and a list of tensors as it is."""
    if isinstance(audio, list):
        return audio
    if isinstance(audio, bytes):
        return [tensor("AUDIO", np.array([[audio]], dtype=object))]
    return [tensor("WAV_DATA", audio.astype(np.float32)[None])]


def counted(samples, count):
    return [*inputs(samples), tensor("WAV_DATA_DIM", np.array([[count]], dtype=np.int32))]


def asked(outputs):
    return outputs and [triton.InferRequestedOutput(name) for name in outputs]


def silence(seconds):
    return np.zeros(round(seconds * RATE), dtype=np.int16)


def eventually(attempt):
    """Repeats a call that the server refuses until it has noticed something."""
    deadline = time.monotonic() + PATIENCE / 4
    while True:
        try:
            return attempt()
        except InferenceServerException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
