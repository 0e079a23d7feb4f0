"""The triton::client interface as an installed package, against the real server."""

import os
import shlex
from pathlib import Path

import pytest

from tests.e2e.server.harness import MODEL
from tests.e2e.server.test_client import TOOLCHAIN
from tests.support.commands import run

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(User LANGUAGES C CXX)
find_package(TritonClient REQUIRED)
add_executable(user user.cc)
target_link_libraries(user TritonClient::grpcclient TritonClient::shm_utils_static)
"""

PROGRAM = """
#include "grpc_client.h"
#include "shm_utils.h"
namespace tc = triton::client;

int main(int, char** argv) {
  std::unique_ptr<tc::InferenceServerGrpcClient> client;
  inference::ModelMetadataResponse metadata;
  std::cout << tc::InferenceServerGrpcClient::Create(&client, argv[1]);
  std::cout << client->ModelMetadata(&metadata, argv[2]);
  std::cout << metadata.name() << " " << inference::GRPCInferenceService::NewStub(
      grpc::CreateChannel(argv[1], grpc::InsecureChannelCredentials())).operator bool();
  return tc::CloseSharedMemory(-1).IsOk();
}
"""


@pytest.mark.unsanitized
def test_both_ways_to_find_it(parley, server, tmp_path):
    """One test, so that the slow header is compiled once."""
    prefix, build, source = tmp_path / "prefix", tmp_path / "build", tmp_path / "user.cc"
    ours = parley.path.parents[1]
    run("cmake", "--install", ours, "--component", "ParleyClient", "--prefix", prefix)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    source.write_text(PROGRAM)
    found = [f"-DTritonClient_ROOT={prefix}", "-DCMAKE_CXX_FLAGS=-DNDEBUG"]
    run("cmake", "-S", tmp_path, "-B", build, *TOOLCHAIN, *found)
    run("cmake", "--build", build)
    assert run(build / "user", server.address, MODEL).stdout == f"{MODEL} 1"

    env = Path(os.environ["PARLEY_ENV"])
    folders = f"{next(prefix.glob('*/pkgconfig'))}:{env}/lib/pkgconfig"
    flags = run("pkgconf", "--cflags", "--libs", "grpcclient", PKG_CONFIG_LIBDIR=folders).stdout
    compiler = next(env.glob("bin/*-conda-linux-gnu-g++"))
    system = f"-I{env}/include"  # pkgconf takes it for granted
    included = run(compiler, "-M", source, system, *shlex.split(flags)).stdout
    assert "grpc_service.grpc.pb.h" in included
    link = [*build.rglob("user.cc.o"), f"-Wl,-rpath,{env}/lib", "-o", tmp_path / "linked"]
    run(compiler, *link, *shlex.split(flags))
    assert run(tmp_path / "linked", server.address, MODEL).stdout == f"{MODEL} 1"
