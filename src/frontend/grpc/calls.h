// The two kinds of call. Private to this folder.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "frontend/grpc/call_loop.h"
#include "frontend/grpc/requests.h"
#include "frontend/grpc/server.h"
#include "serving/config/service.h"

namespace parley::frontend {

// Owns the open calls, and holds what they share. Thread-safe.
class CallHost {
 public:
  CallHost(const serving::Service& service, const GrpcOptions& options)
      : service_(service),
        max_calls_(options.max_calls),
        max_request_bytes_(options.max_request_bytes) {}

  const serving::Service& service() const { return service_; }
  size_t max_request_bytes() const { return max_request_bytes_; }
  serving::SequenceTable& sequences() const { return service_.sequences; }

  // Fails if too many calls are open, but holds the call until Remove even then.
  absl::Status Add(std::shared_ptr<Call> call);
  void Remove(const Call* call);
  void WaitUntilNoCalls(std::chrono::milliseconds limit);
  void StopReading();

  // A request without a model is answered with its defect.
  void Submit(serving::ModelHandle model, serving::InferRequest request,
              serving::InferReply reply) const;

 private:
  const serving::Service& service_;
  const size_t max_calls_;
  const size_t max_request_bytes_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  absl::flat_hash_map<const Call*, std::shared_ptr<Call>> calls_;  // guarded by mutex_
};

// The owner of the call's API key, or why the call is refused.
using Owner = absl::StatusOr<std::string>;

// `errors_end_stream` is the header triton_grpc_error.
Call* StartStreamCall(Rpc& rpc, CallHost& host, Owner owner, bool errors_end_stream);
// `method` lives as long as the call.
Call* StartUnaryCall(Rpc& rpc, CallHost& host, Owner owner, std::string_view method);

}  // namespace parley::frontend
