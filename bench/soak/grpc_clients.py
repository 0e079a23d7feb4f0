"""Visits over Triton's protocol."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from bench.server import MODEL
from bench.soak.ledger import expect
from bench.soak.visit import ANSWERED, CHAT, CUT_OFF, Visit

_PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", str: "string_param"}


def make_request(model: str, inputs: Mapping[str, bytes], **parameters: bool | int | str) -> Any:
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, data in inputs.items():
        request.inputs.add(name=name, datatype="BYTES", shape=[1, 1] if model == MODEL else [1])
        request.raw_input_contents.append(len(data).to_bytes(4, "little") + data)
    for name, value in parameters.items():
        setattr(request.parameters[name], _PARAMETER_FIELDS[type(value)], value)
    return request


def prompt(text: str, **sampling: object) -> dict[str, bytes]:
    return {"text_input": text.encode(), "sampling_parameters": json.dumps(sampling).encode()}


def output(response: Any, name: str) -> str:
    names = [tensor.name for tensor in response.outputs]
    return str(response.raw_output_contents[names.index(name)][4:].decode())


def connect(visit: Visit) -> Any:
    return grpc.aio.insecure_channel(visit.server.address, [("grpc.use_local_subchannel_pool", 1)])


def _in_sequence(visit: Visit, requests: Sequence[Any]) -> Sequence[Any]:
    sequence = visit.draw.randrange(1, 2**62)
    for number, request in enumerate(requests):
        request.id = str(number)
        request.parameters["sequence_id"].int64_param = sequence
        request.parameters["triton_enable_empty_final_response"].bool_param = True
    requests[0].parameters["sequence_start"].bool_param = True
    requests[-1].parameters["sequence_end"].bool_param = True
    return requests


async def _stream(visit: Visit, requests: Sequence[Any]) -> list[Any] | None:
    """The last message for each request, unless the visit breaks off."""
    cut = visit.cut(len(requests))
    async with connect(visit) as channel:
        call = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer()
        for request in _in_sequence(visit, requests)[:cut]:
            await call.write(request)
        if cut is not None:
            await asyncio.sleep(visit.draw.uniform(0, 0.2))
            call.cancel()
            return None
        await call.done_writing()
        last = []
        while (message := await call.read()) is not grpc.aio.EOF:
            flag = message.infer_response.parameters["triton_final_response"].bool_param
            if flag or message.error_message:
                last.append(message)
    visit.ledger.settle((each.id for each in requests), (each.infer_response.id for each in last))
    return sorted(last, key=lambda message: int(message.infer_response.id))


async def speech_stream(visit: Visit) -> str:
    """With one wrong request, which must leave the sequence as it was."""
    number, chunks = visit.recording()
    requests = [make_request(MODEL, {"AUDIO": chunk}) for chunk in chunks]
    wrong = visit.draw.randrange(1, len(requests))
    requests.insert(wrong, make_request(MODEL, {"NOISE": b"x"}))
    last = await _stream(visit, requests)
    if last is None:
        return CUT_OFF
    errors = {at: each.error_message for at, each in enumerate(last) if each.error_message}
    expect(list(errors) == [wrong], errors)
    visit.ledger.expect_usual(number, output(last[-1].infer_response, "TEXT"))
    return ANSWERED


async def unary_sequence(visit: Visit) -> str:
    """One that breaks off is left to expire."""
    number, chunks = visit.recording()
    requests = _in_sequence(visit, [make_request(MODEL, {"AUDIO": chunk}) for chunk in chunks])
    cut = visit.cut(len(requests))
    async with connect(visit) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        responses = [await stub.ModelInfer(request) for request in requests[:cut]]
    visit.ledger.settle((each.id for each in requests[:cut]), (each.id for each in responses))
    if cut is not None:
        return CUT_OFF
    visit.ledger.expect_usual(number, output(responses[-1], "TEXT"))
    return ANSWERED


async def session(visit: Visit) -> str:
    """An endless answer is cancelled, which must leave the session as new."""
    question = visit.question()
    requests = [
        make_request(CHAT, {}, op="status"),
        make_request(CHAT, prompt(visit.question(), max_tokens=200, ignore_eos=True)),
        make_request(CHAT, {}, op="cancel"),
        make_request(CHAT, prompt(question, max_tokens=8, temperature=0)),
    ]
    last = await _stream(visit, requests)
    if last is None:
        return CUT_OFF
    errors = [each.error_message for each in last]
    expect(errors[1].startswith("CANCELLED") and not any(errors[2:]), errors)
    visit.ledger.expect_usual(("session", question), output(last[-1].infer_response, "text_output"))
    return ANSWERED


async def reload(visit: Visit) -> str:
    async with connect(visit) as channel:
        load = service_pb2.RepositoryModelLoadRequest(model_name=visit.draw.choice([MODEL, CHAT]))
        await service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryModelLoad(load)
    return ANSWERED
