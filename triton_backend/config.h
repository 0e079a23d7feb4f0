// The settings that Triton hands over as JSON.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "serving/config_issues.h"
#include "serving/model.h"
#include "serving/models/speech/speech_model.h"

namespace parley::triton {

// From --backend-config=kaldi,NAME=VALUE.
struct BackendSettings {
  std::optional<int> threads;
  std::optional<int> max_streams;
  serving::SpeechModelOptions model;
};

// How Triton delivers a model's requests.
struct Scheduling {
  enum class Batcher {
    kNone,    // in order of arrival, with no regard for sequences
    kDirect,  // a request's place in the batch is its sequence's slot
    kOldest,  // a sequence's next request comes once the one before is released
  };

  Batcher batcher = Batcher::kNone;
  bool decoupled = false;
  int slots = 0;                   // of all instances
  Clock::Duration queue_delay{0};  // the longest that the batcher waits for a batch to fill
  std::vector<std::string> controls;
  std::string ready_control;  // may be empty
  std::string not_ready;      // its bytes in a request that only fills a gap
  size_t max_request_bytes = 0;
  DeviceId device;  // the back end's; with a GPU, tensors may lie in any GPU's memory
  // How many outputs the config declares, if the model gives no lattices.
  std::optional<size_t> outputs_with_refused_lattice;
};

struct ModelConfig {
  serving::ModelSpec declared;  // its idle limit is Triton's
  Scheduling scheduling;
};

// These throw if the JSON is not of the form that Triton gives it.
BackendSettings ReadBackendSettings(std::string_view json, serving::ConfigIssues& issues);
ModelConfig ReadModelConfig(std::string_view json, serving::ConfigIssues& issues);

// The config with the speech tensors added; nothing if it declares both inputs and outputs.
std::optional<std::string> CompleteModelConfig(std::string_view json);

}  // namespace parley::triton
