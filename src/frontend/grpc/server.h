// Triton's gRPC protocol, in front of the serving layer.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "serving/repository.h"
#include "serving/sequence_table.h"

namespace parley::frontend {

struct GrpcOptions {
  std::string host = "127.0.0.1";
  int port = 8001;  // 0 picks a free one
  int max_request_bytes = 256 << 20;
  int max_calls = 10'000;  // streams and unary inference calls, open at once
};

// Thread-safe.
class GrpcServer {
 public:
  // The repository and the table must outlive the server. A port in use is an error.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const GrpcOptions& options,
                                                           const serving::Repository& models,
                                                           serving::SequenceTable& sequences);

  // Destroying the server is Stop with no grace.
  virtual ~GrpcServer() = default;

  // Such as "127.0.0.1:8001", with the port that was picked.
  virtual std::string address() const = 0;

  // Makes the standard gRPC health service say that the server is not serving.
  virtual void ReportNotReady() = 0;

  // Ends each stream once it has sent its responses, and cancels the calls that outlast `grace`.
  virtual void Stop(std::chrono::milliseconds grace) = 0;
};

}  // namespace parley::frontend
