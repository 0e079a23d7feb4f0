// An inference request: a plain value, which any number of threads may send at once.
//
//   InferRequest request("simple");
//   request.inputs.push_back(Input::Of("INPUT0", {1, 16}, std::move(numbers)));
//   request.parameters["temperature"] = 0.7;
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "parley/client/buffer.h"

namespace parley::client {

using Shape = std::vector<int64_t>;
using Parameter = std::variant<bool, int64_t, uint64_t, double, std::string>;
using Parameters = std::map<std::string, Parameter>;

// Part of a region that is registered with the server.
struct SharedMemoryRange {
  std::string region;
  size_t byte_size = 0;
  size_t offset = 0;
};

struct Input {
  // Takes the values. If they are moved in, they are never copied.
  template <typename T>
  static Input Of(std::string name, Shape shape, std::vector<T> values) {
    return Raw(std::move(name), DataTypeOf<T>(), std::move(shape), Buffer::Own(std::move(values)));
  }
  static Input Of(std::string name, Shape shape, const std::vector<bool>& values);
  static Input Of(std::string name, Shape shape, const std::vector<std::string>& values);

  // The values must live until the call that sends them returns.
  template <typename T>
  static Input Borrow(std::string name, Shape shape, const T* values, size_t count) {
    return Raw(std::move(name), DataTypeOf<T>(), std::move(shape),
               Buffer::Borrow(values, count * sizeof(T)));
  }

  static Input Raw(std::string name, std::string_view datatype, Shape shape, Buffer bytes);
  static Input InSharedMemory(std::string name, std::string_view datatype, Shape shape,
                              SharedMemoryRange range);

  std::string name;
  // "FP32", "INT64", "BYTES" and so on.
  std::string datatype;
  Shape shape;
  // Sent one after another, as one tensor. Empty if `shared_memory` is set.
  std::vector<Buffer> data;
  std::optional<SharedMemoryRange> shared_memory;
  Parameters parameters;
};

struct RequestedOutput {
  // NOLINTBEGIN(google-explicit-constructor): for `request.outputs = {"TEXT", "CTM"}`
  RequestedOutput(std::string name) : name(std::move(name)) {}
  RequestedOutput(const char* name) : name(name) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
  // If not 0, the output is that many "score:index[:label]" strings, best first.
  size_t class_count = 0;
  std::optional<SharedMemoryRange> shared_memory;
  Parameters parameters;
};

// 0 and "" mean none.
using SequenceId = std::variant<uint64_t, std::string>;

// Starts at random, since Triton's clients share one space of ids. Thread-safe.
uint64_t NewSequenceId();

struct InferRequest {
  InferRequest() = default;
  explicit InferRequest(std::string model) : model(std::move(model)) {}

  std::string model;
  // Empty for the newest.
  std::string version;
  // Comes back in the request's responses.
  std::string id;
  std::vector<Input> inputs;
  // Empty for all.
  std::vector<RequestedOutput> outputs;
  Parameters parameters;

  SequenceId sequence_id;
  bool sequence_start = false;
  bool sequence_end = false;

  // 1 is the most urgent; 0 is the model's default.
  uint64_t priority = 0;
  // How long the request may wait in the server's queue; 0 is the model's default.
  std::chrono::microseconds queue_timeout{0};
  // If not 0, replaces CallOptions::timeout for this request. Streams ignore it.
  std::chrono::microseconds timeout{0};
  // On a stream, every request ends with one final response, if need be without outputs. Without
  // this, a decoupled model's request may end unseen, and then Statistics cannot count it.
  bool empty_final_response = true;
};

}  // namespace parley::client
