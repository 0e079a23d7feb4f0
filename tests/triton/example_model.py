"""The models that Triton's examples expect, for its Python back end. Triton runs this file."""

import json
import threading
import time

import numpy as np
import triton_python_backend_utils as triton


def read(request, name):
    return triton.get_input_tensor_by_name(request, name).as_numpy()


def response(**outputs):
    return triton.InferenceResponse([triton.Tensor(name, v) for name, v in outputs.items()])


class TritonPythonModel:
    def initialize(self, args):
        self.version = int(args["model_version"])
        self.sums = {}
        self.threads = []
        parameters = json.loads(args["model_config"])["parameters"]
        self.answer = getattr(self, parameters["behaviour"]["string_value"])

    def execute(self, requests):
        responses = [self.answer(request) for request in requests]
        return None if self.answer == self.repeat else responses

    def finalize(self):
        for thread in self.threads:
            thread.join()

    def add_and_subtract(self, request):
        first, second = read(request, "INPUT0"), read(request, "INPUT1")
        if first.dtype == object:
            first, second = (np.vectorize(int)(text) for text in (first, second))
            results = [r.astype(bytes).astype(object) for r in (first + second, first - second)]
        else:
            results = [first + second, first - second]
        if self.version > 1:
            results.reverse()
        return response(OUTPUT0=results[0], OUTPUT1=results[1])

    def copy(self, request):
        return response(OUTPUT0=read(request, "INPUT0"))

    def mark_start(self, request):
        return response(OUTPUT=read(request, "INPUT") + read(request, "START").item())

    def mark_start_and_end(self, request):
        added = read(request, "START").item() + self.id_at_end(request)
        return response(OUTPUT=(read(request, "INPUT") + added).astype(np.int32))

    def accumulate(self, request):
        key = request.correlation_id()
        before = 0 if read(request, "START").item() else self.sums.get(key, 0)
        self.sums[key] = before + read(request, "INPUT")
        return response(OUTPUT=(self.sums[key] + self.id_at_end(request)).astype(np.int32))

    def id_at_end(self, request):
        return int(request.correlation_id()) if read(request, "END").item() else 0

    def repeat(self, request):
        sender = request.get_response_sender()
        items = list(zip(read(request, "IN"), read(request, "DELAY"), strict=False))

        def send():
            for value, delay_ms in items:
                time.sleep(delay_ms / 1000)
                sender.send(response(OUT=np.array([value], np.int32)))
            sender.send(flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

        self.threads.append(threading.Thread(target=send))
        self.threads[-1].start()
        time.sleep(read(request, "WAIT").item() / 1000)
