// A stand-in for Triton that fails the test when a back end breaks a rule of the C interface.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "serving/triton/infer.h"
#include "triton_backend/abi.h"

namespace parley::triton {

struct Error {
  Code code;
  std::string text;
};

struct Message {
  std::string json;
};

struct Backend {
  Message config;
  void* state = nullptr;
};

struct Model {
  std::string config;
  std::string folder;
  void* state = nullptr;
};

struct Instance {
  void* state = nullptr;
  bool finalized = false;
  std::vector<uint64_t> batches;
};

struct Input {
  Request* request = nullptr;
  serving::Tensor tensor;  // handed out in pieces that cut through its elements
  Memory memory = Memory::kCpuPinned;
  std::vector<std::string> pieces;
};

struct Output {
  Request* request = nullptr;
  std::string name;
  std::string data;
};

struct Response {
  Request* request = nullptr;
  std::deque<Output> outputs;
};

struct Factory {
  Request* request = nullptr;
};

struct Request {
  // What its client would see.
  struct Sent {
    std::map<std::string, std::string> outputs;
    std::optional<Error> error;
    bool only_flag = false;
  };

  serving::SequenceId id;
  uint32_t flags = 0;
  std::vector<Input> inputs;
  std::vector<std::string> outputs = {"TEXT"};
  std::vector<std::pair<std::string, serving::Parameter>> parameters;
  Memory output_memory = Memory::kCpu;
  bool cancelled = false;

  std::vector<Sent> sent;
  bool final = false;
  bool released = false;
  std::optional<bool> success;  // as the statistics have it
  uint64_t start = 0;
  uint64_t compute_ns = 0;
};

struct EntryPoints {
  decltype(&TRITONBACKEND_Initialize) initialize;
  decltype(&TRITONBACKEND_Finalize) finalize;
  decltype(&TRITONBACKEND_ModelInitialize) model_initialize;
  decltype(&TRITONBACKEND_ModelFinalize) model_finalize;
  decltype(&TRITONBACKEND_ModelInstanceInitialize) instance_initialize;
  decltype(&TRITONBACKEND_ModelInstanceFinalize) instance_finalize;
  decltype(&TRITONBACKEND_ModelInstanceExecute) execute;
};

// One at a time. In the end, every request must have been answered and released, and nothing that
// the back end was given may be left undeleted.
class Host {
 public:
  static Host& Current();

  explicit Host(EntryPoints entry_points);
  ~Host();

  absl::Status Load(const std::string& config, int instances = 1);
  void Unload();

  // The requests stay with the host.
  std::vector<Request*> Execute(std::vector<Request> requests, int instance = 0);
  void WaitForRelease(const Request& request);

  // Each call of the interface begins with this, under `mutex`.
  Error* Call(const std::string& function);
  Error* NewError(Code code, const char* text);

  std::recursive_mutex mutex;
  std::condition_variable_any changed;

  Backend backend{.config = {R"({"cmdline": {"backend-directory": "/"}})"}};
  Model model;
  std::deque<Instance> instances;
  uint32_t api_minor = kApiMinor;
  bool auto_complete = true;
  bool emulates_gpu = false;
  std::string log;
  int undeleted = 0;  // errors, messages, responses and factories

  // Makes a call fail once: the next of this function, or the one after so many of any function.
  std::string failing_function;
  std::optional<int> calls_until_failure;
  std::string failed_function;

 private:
  absl::Status StatusOf(Error* error);

  const EntryPoints entry_points_;
  std::deque<Request> requests_;
  bool initialized_ = false;
  bool model_initialized_ = false;
};

// A request with WAV_DATA.
Request Chunk(serving::SequenceId id, uint32_t flags, const std::vector<float>& samples);

// The TEXT of the last response, or its error.
std::string LastText(const Request& request);

}  // namespace parley::triton
