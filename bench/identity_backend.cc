// A back end for Triton that copies each request's one input to the output OUTPUT0. It does as
// little as a back end can, so that the protocol benchmark measures Triton and not its Python.

#include <chrono>
#include <cstring>
#include <span>

#include "triton_backend/abi.h"

#define RETURN_IF_ERROR(call)                \
  do {                                       \
    if (Error* error = (call)) return error; \
  } while (false)

namespace parley::triton {
namespace {

uint64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Drop(Error* error) {
  if (error != nullptr) TRITONSERVER_ErrorDelete(error);
}

// The model's time covers making the output and filling it, as a run of ONNX Runtime does.
Error* Copy(Request* request, Response* response) {
  Input* input = nullptr;
  DataType type{};
  const int64_t* shape = nullptr;
  uint32_t rank = 0;
  uint64_t size = 0;
  uint32_t buffers = 0;
  RETURN_IF_ERROR(TRITONBACKEND_RequestInputByIndex(request, 0, &input));
  RETURN_IF_ERROR(
      TRITONBACKEND_InputProperties(input, nullptr, &type, &shape, &rank, &size, &buffers));
  Output* output = nullptr;
  void* to = nullptr;
  Memory memory = Memory::kCpu;
  int64_t memory_id = 0;
  RETURN_IF_ERROR(TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", type, shape, rank));
  RETURN_IF_ERROR(TRITONBACKEND_OutputBuffer(output, &to, size, &memory, &memory_id));
  for (uint32_t i = 0; i < buffers && to != nullptr; ++i) {
    const void* from = nullptr;
    Memory source = Memory::kCpu;
    RETURN_IF_ERROR(TRITONBACKEND_InputBuffer(input, i, &from, &size, &source, &memory_id));
    if (memory == Memory::kGpu || source == Memory::kGpu) {
      return TRITONSERVER_ErrorNew(Code::kUnsupported, "this back end reads no GPU memory");
    }
    std::memcpy(to, from, size);
    to = static_cast<char*>(to) + size;
  }
  return nullptr;
}

}  // namespace

extern "C" Error* TRITONBACKEND_ModelInstanceExecute(Instance* instance, Request** requests,
                                                     uint32_t count) {
  for (Request* request : std::span(requests, count)) {
    const uint64_t start = Now();
    Response* response = nullptr;
    Error* error = TRITONBACKEND_ResponseNew(&response, request);
    const uint64_t compute_start = Now();
    if (error == nullptr) error = Copy(request, response);
    const uint64_t end = Now();
    Drop(TRITONBACKEND_ModelInstanceReportStatistics(instance, request, error == nullptr, start,
                                                     compute_start, end, end));
    Drop(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, 1, start, compute_start, end,
                                                          end));
    if (response != nullptr) Drop(TRITONBACKEND_ResponseSend(response, kFinal, error));
    Drop(error);
    Drop(TRITONBACKEND_RequestRelease(request, kReleaseAll));
  }
  return nullptr;
}

}  // namespace parley::triton
