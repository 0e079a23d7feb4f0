// Triton's gRPC protocol, in front of the serving layer.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "frontend/common/api_keys.h"
#include "frontend/common/refusals.h"
#include "frontend/common/tls.h"
#include "serving/config/service.h"

namespace parley::frontend {

// Named as gRPC's channel arguments. Clients may ping often, so that theirs work with any setting.
struct KeepaliveOptions {
  int time_ms = 7'200'000;
  int timeout_ms = 20'000;
  bool permit_without_calls = true;
  int max_pings_without_data = 2;
  int min_recv_ping_interval_without_data_ms = 500;
  int max_ping_strikes = 2;
};

struct GrpcOptions {
  std::string host = "127.0.0.1";
  int port = 8001;  // 0 picks a free one
  int max_request_bytes = 256 << 20;
  int max_calls = 10'000;                     // streams and unary inference calls, open at once
  int threads = 1;                            // that accept calls and decode their requests
  std::string response_compression = "none";  // or "low", "medium" or "high"
  TlsOptions tls;
  KeepaliveOptions keepalive;
};

// Sets the process's environment, so call it before gRPC is used and before any thread starts.
void PrepareGrpc();

// Thread-safe.
class GrpcServer {
 public:
  // The service, the keys and the refusals must outlive the server. A port in use is an error.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const GrpcOptions& options,
                                                           const serving::Service& service,
                                                           const ApiKeys& keys, Refusals& refusals);

  // Destroying the server is Stop with no grace.
  virtual ~GrpcServer() = default;

  // The address, such as "127.0.0.1:8001", with the port that was picked.
  virtual std::string address() const = 0;

  // Ends each stream once it has sent its responses, and cancels the calls that outlast `grace`.
  virtual void Stop(std::chrono::milliseconds grace) = 0;
};

}  // namespace parley::frontend
