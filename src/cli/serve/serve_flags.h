#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "cli/common/engine_flags.h"
#include "cli/common/language_flags.h"
#include "cli/serve/port_flags.h"
#include "frontend/grpc/server.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/sequence_table.h"
#include "serving/shared_memory.h"

namespace parley::cli {

// Where Triton has a flag for the same thing, it has Triton's name.
struct ServeFlags {
  // The flags point into this object.
  std::vector<Flag> Table();
  // For what the table cannot express.
  absl::Status Check() const;
  void ApplyLogSettings() const;

  std::vector<std::string> models;
  std::vector<std::string> voices;
  std::vector<std::string> repositories;
  std::string control_mode = "none";
  std::vector<std::string> first_models;
  std::optional<double> poll_secs;
  bool allow_uploads = false;
  bool exit_on_error = true;
  bool strict_readiness = true;
  EngineFlags engine;
  LanguageFlags language;

  std::string id = "parley";
  frontend::GrpcOptions grpc;
  PortFlags ports;
  serving::SharedMemory::Options shared_memory;

  std::vector<std::string> trace_config;
  std::optional<int> log_verbose;
  std::string log_format = "default";

  int max_streams = serving::SequenceLimits().max_sequences;
  std::optional<double> max_load;
  std::optional<int> max_memory_mb;
  int max_queued_requests = static_cast<int>(serving::SequenceLimits().max_queued_requests);
  int max_queued_bytes = static_cast<int>(serving::SequenceLimits().max_queued_bytes);
  int max_model_queue = static_cast<int>(serving::QueueLimits().max_requests);
  int max_model_queue_bytes = static_cast<int>(serving::QueueLimits().max_bytes);
  std::optional<double> idle_timeout_secs;
  int drain_delay_secs = 0;
  int exit_timeout_secs = 30;
};

}  // namespace parley::cli
