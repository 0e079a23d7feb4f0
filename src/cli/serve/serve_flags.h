#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "cli/common/engine_flags.h"
#include "cli/common/language_flags.h"
#include "frontend/common/site.h"
#include "frontend/common/tls.h"
#include "frontend/grpc/server.h"
#include "frontend/http/network.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/sequence_table.h"
#include "serving/shared_memory.h"

namespace parley::cli {

// The values of `parley serve`'s flags for its ports, other than those of gRPC alone.
struct PortFlags {
  // Off unless --tls-cert is given.
  frontend::TlsOptions Tls() const;
  // `stream_idle_secs` is the idle limit of sequences, if the user has set that.
  frontend::ConnectionLimits Limits(std::optional<double> stream_idle_secs) const;

  int http_port = 8000;
  int metrics_port = 8002;
  std::optional<int> vosk_port;
  std::optional<int> wyoming_port;
  bool allow_http = true;
  bool allow_metrics = true;

  std::string api_key_file;
  std::string management_key_file;
  bool no_api_key = false;
  bool open_metrics = false;

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::vector<std::string> origins;

  std::string default_speech_model;
  int vosk_sample_rate = 8000;
  std::vector<std::string> wyoming_languages;

  int max_connections = frontend::NetworkOptions().max_connections;
  int max_body_bytes = static_cast<int>(frontend::ConnectionLimits().max_body_bytes);
  int max_upload_mb = static_cast<int>(frontend::ConnectionLimits().max_upload_bytes >> 20);
  int max_message_bytes = static_cast<int>(frontend::ConnectionLimits().max_message_bytes);
  std::optional<double> timeout_secs;
  std::optional<double> idle_secs;
  std::optional<int> stored_responses_mb;
  std::optional<double> stored_responses_secs;
};

// Where Triton has a flag for the same thing, it has Triton's name.
struct ServeFlags {
  // These point into this object.
  std::vector<Flag> CommonFlags();
  std::vector<FlagGroup> Groups();

  // Refuses flags that do not go together.
  absl::Status Check() const;
  void ApplyLogSettings() const;
  // The address of all ports.
  std::string Host() const;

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
  std::string host;  // if the user names one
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
