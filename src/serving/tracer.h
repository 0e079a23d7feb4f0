// Traces of single requests, in the format of Triton's trace files.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "serving/model.h"
#include "serving/request.h"
#include "serving/trace_files.h"
#include "serving/trace_settings.h"

namespace parley::serving {

struct TraceOptions {
  // Reads flags such as "rate=10" and "triton,file=trace.json".
  static absl::StatusOr<TraceOptions> Parse(std::span<const std::string> flags);

  TraceSettings settings = TraceSettings::Defaults();
  std::filesystem::path file;
  // Tensors hold audio and prompts, so a client's request alone gets only names and shapes.
  bool tensor_data = false;
  uint64_t max_bytes = uint64_t{1} << 30;
};

// One request's trace. It is written with the final response. For one thread at a time.
class Trace {
 public:
  void AddInputs(std::span<const Tensor> inputs) { AddTensors("TENSOR_QUEUE_INPUT", inputs); }
  void AddOutputs(std::span<const Tensor> outputs) { AddTensors("TENSOR_BACKEND_OUTPUT", outputs); }
  void Finish(const Response& last, Clock::Time now);

 private:
  friend class Tracer;

  void AddTensors(std::string_view activity, std::span<const Tensor> tensors);
  void AddTimestamps(const Response& last, Clock::Time now);

  TraceFiles* files_ = nullptr;
  uint64_t id_ = 0;
  TraceLevel level_;
  bool tensor_data_ = false;
  int64_t log_frequency_ = 0;
  Clock::Time arrived_;
  std::string objects_;
};

// Thread-safe.
class Tracer {
 public:
  explicit Tracer(TraceOptions options);

  // An empty name means the whole server. Gives the settings that then apply.
  absl::StatusOr<TraceSettingTexts> Update(const std::string& model,
                                           const TraceSettingTexts& changes);

  // Null for a request that is not traced.
  std::unique_ptr<Trace> Sample(const ModelSpec& model, std::string_view request_id,
                                Clock::Time now);

 private:
  struct Scope {
    TraceSettings settings;
    int64_t requests = 0;
  };

  const TraceOptions options_;
  TraceFiles files_;
  std::atomic<bool> any_on_;

  std::mutex mutex_;  // guards what follows
  Scope server_;      // all set
  std::map<std::string, Scope> models_;
  uint64_t traces_ = 0;
};

}  // namespace parley::serving
