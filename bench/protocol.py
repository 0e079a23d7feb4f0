"""What a request costs in `parley serve` and in a real Triton, with a model that only copies."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import tritonclient.grpc as triton

from bench.options import PROGRAM, above_zero, add_paths, describe_machine, positive
from bench.process import BenchError, capture, check, pinned, two_cores
from bench.report import Findings, table, verdict
from bench.server import cpu_seconds, start_parley
from tests.models import tools
from tests.triton.process import TritonError, run_triton

JSON_VERSION = 1
MODEL = "identity"
OURS, PEER = "Parley", "Triton"
BACK_ENDS = {OURS: "ONNX Runtime, Identity", PEER: "C, memcpy"}
_CONFIG = """backend: "%s"
input { name: "INPUT0" data_type: TYPE_FP32 dims: [-1] }
output { name: "OUTPUT0" data_type: TYPE_FP32 dims: [-1] }
instance_group { kind: KIND_CPU count: 1 }
"""


@dataclass(frozen=True)
class Case:
    title: str
    floats: int
    in_flight: int
    streaming: bool = False


CASES = {
    "latency": Case("64 B, 1 in flight", 16, 1),
    "throughput": Case("64 B, 32 in flight", 16, 32),
    "stream": Case("64 B, 32 in flight, streamed", 16, 32, streaming=True),
    "large": Case("16 MiB, 1 in flight", 4 << 20, 1),
}


@dataclass(frozen=True)
class Endpoint:
    address: str
    proc: Path


@dataclass(frozen=True)
class Totals:
    requests: int
    cpu_us: float
    request_us: float
    model_us: float


@dataclass(frozen=True)
class Figures:
    """The last three are means for one request."""

    requests_per_second: float
    p50_us: float
    p99_us: float
    cpu_us: float  # Of the server's whole process.
    model_us: float  # The statistics' compute_infer.
    scheduling_us: float  # The rest of the statistics' time for a request, queueing included.

    @property
    def overhead_us(self) -> float:
        return self.cpu_us - self.model_us


def write_repository(root: Path, backend: str) -> Path:
    (root / MODEL / "1").mkdir(parents=True)
    (root / MODEL / "config.pbtxt").write_text(_CONFIG % backend)
    if backend == "onnxruntime":
        make = onnx.helper
        given, taken = (
            make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"])
            for name in ("INPUT0", "OUTPUT0")
        )
        node = make.make_node("Identity", ["INPUT0"], ["OUTPUT0"])
        graph = make.make_graph([node], MODEL, [given], [taken])
        model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
        onnx.save(model, root / MODEL / "1/model.onnx")
    return root


@contextmanager
def _servers(program: Path, scratch: Path, core: int) -> Iterator[dict[str, Endpoint]]:
    flags = ["--model-repository", str(write_repository(scratch / "ours", "onnxruntime"))]
    with (
        start_parley(program, [*flags, "--threads", "1"], scratch, core) as ours,
        run_triton(
            scratch,
            write_repository(scratch / "peer", "identity"),
            [program.parents[1] / "backends/identity"],
            # With the default of 8, Triton would allocate anew for most requests in flight.
            ["--grpc-infer-allocation-pool-size=64"],
            launcher=pinned([], core),
        ) as peer,
    ):
        yield {
            OURS: Endpoint(ours.address, ours.proc),
            PEER: Endpoint(peer.address, Path(f"/proc/{peer.pid}")),
        }


def _check_copy(name: str, server: Endpoint, floats: int) -> None:
    """The load generator looks only at the size of an answer."""
    values = np.random.default_rng(0).random(floats, dtype=np.float32)
    tensor = triton.InferInput("INPUT0", [floats], "FP32").set_data_from_numpy(values)
    with triton.InferenceServerClient(server.address) as client:
        if not np.array_equal(client.infer(MODEL, [tensor]).as_numpy("OUTPUT0"), values):
            raise BenchError(f"{name} did not return the tensor that it was sent")


def _totals(server: Endpoint) -> Totals:
    with triton.InferenceServerClient(server.address) as client:
        stats = client.get_inference_statistics(MODEL).model_stats[0].inference_stats
    if stats.fail.count:
        raise BenchError(f"{stats.fail.count} requests failed")
    cpu_us = 1e6 * cpu_seconds(server.proc)
    return Totals(stats.success.count, cpu_us, stats.success.ns / 1e3, stats.compute_infer.ns / 1e3)


def figures(load: Mapping[str, float], before: Totals, after: Totals) -> Figures:
    requests = after.requests - before.requests
    if requests <= 0:
        raise BenchError("the server's statistics count no request")
    model_us = (after.model_us - before.model_us) / requests
    return Figures(
        **load,
        cpu_us=(after.cpu_us - before.cpu_us) / requests,
        model_us=model_us,
        scheduling_us=(after.request_us - before.request_us) / requests - model_us,
    )


def measure(
    program: Path, server: Endpoint, case: Case, seconds: float, core: int | None
) -> Figures:
    generator = program.with_name("protocol_load")
    settings = [case.floats, case.in_flight, seconds, "stream" if case.streaming else "unary"]
    before = _totals(server)
    done = capture(pinned([generator, server.address, *map(str, settings)], core))
    check(done, generator)
    return figures(json.loads(done.stdout), before, _totals(server))


def medians(runs: Sequence[Figures]) -> Figures:
    return Figures(*map(median, zip(*map(astuple, runs), strict=True)))


def _cells(case: Case, name: str, row: Figures) -> dict[str, str]:
    return {
        "Requests": case.title,
        "Server (back end)": f"{name} ({BACK_ENDS[name]})",
        "Per second": f"{row.requests_per_second:,.0f}",
        "p50, µs": f"{row.p50_us:,.0f}",
        "p99, µs": f"{row.p99_us:,.0f}",
        "Server CPU, µs": f"{row.cpu_us:,.1f}",
        "Model, µs": f"{row.model_us:,.1f}",
        "Overhead, µs": f"{row.overhead_us:,.1f}",
        "Scheduling, µs": f"{row.scheduling_us:,.1f}",
    }


def _ratio_cells(case: Case, ours: Figures, peer: Figures) -> dict[str, str]:
    return {
        "Parley over Triton": case.title,
        "Per second": f"{ours.requests_per_second / peer.requests_per_second:.2f}",
        "p99": f"{ours.p99_us / peer.p99_us:.2f}",
        "Server CPU": f"{ours.cpu_us / peer.cpu_us:.2f}",
        "Overhead": f"{ours.overhead_us / peer.overhead_us:.2f}",
        "Target, no higher overhead": verdict(ours.overhead_us <= peer.overhead_us),
    }


def report(results: Mapping[str, Mapping[str, Figures]]) -> Findings:
    """`results` is by case, and then by server."""
    rows = [
        _cells(CASES[c], name, row) for c, both in results.items() for name, row in both.items()
    ]
    ratios = [_ratio_cells(CASES[c], both[OURS], both[PEER]) for c, both in results.items()]
    plain = {c: {name: asdict(row) for name, row in both.items()} for c, both in results.items()}
    return Findings("The protocol", [table(rows), table(ratios)], {"cases": plain})


def run(arguments: argparse.Namespace) -> bool:
    core, load_core = two_cores()
    machine = f"{describe_machine()}; Triton 2.51.0; one core for each server."
    program = arguments.program.resolve()
    results = {}
    try:
        with (
            tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch,
            _servers(program, Path(scratch), core) as servers,
        ):
            for key in arguments.cases:
                runs: dict[str, list[Figures]] = {name: [] for name in servers}
                for name, server in servers.items():
                    _check_copy(name, server, CASES[key].floats)
                # In turns, so that a change in the machine's speed meets both.
                for _ in range(arguments.repeats):
                    for name, server in servers.items():
                        print(f"{CASES[key].title}: {name}", file=sys.stderr, flush=True)
                        runs[name].append(
                            measure(program, server, CASES[key], arguments.seconds, load_core)
                        )
                results[key] = {name: medians(series) for name, series in runs.items()}
    except TritonError as error:
        raise BenchError(str(error)) from error
    findings = report(results)
    print(machine, findings.to_markdown(), sep="\n\n")
    stored = {"version": JSON_VERSION, "machine": machine, **findings.to_json()}
    tools.write(arguments.json, json.dumps(stored, indent=2) + "\n")
    return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    add("--seconds", type=above_zero, default=5, metavar="S", help="the length of each run")
    add("--repeats", type=positive, default=3, metavar="N", help="report the median of N runs")
    add_paths(parser, "protocol", [PROGRAM])
