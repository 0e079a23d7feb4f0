#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "frontend/common/site.h"
#include "frontend/common/tls.h"
#include "frontend/http/network.h"

namespace parley::cli {

inline constexpr int kMaxPort = 65535;
inline constexpr int kMaxSeconds = 365 * 24 * 3600;

// The flags of `parley serve` for its ports, other than those of gRPC alone.
struct PortFlags {
  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags);
  absl::Status Check() const;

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
};

}  // namespace parley::cli
