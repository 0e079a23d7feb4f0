// The two kinds of call, on gRPC's generic callback API. Private to this folder.
#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "frontend/grpc/messages.h"
#include "serving/repository.h"
#include "serving/sequence_table.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace parley::frontend {

class Call : public grpc::ServerGenericBidiReactor {
 public:
  // Ends the call once the requests that it has read are answered.
  virtual void StopReading() {}
};

// Owns the open calls, and holds what they share. Thread-safe.
class CallHost {
 public:
  CallHost(const serving::Repository& models, serving::SequenceTable& sequences, int max_calls)
      : models_(models), sequences_(sequences), max_calls_(max_calls) {}

  const serving::Repository& models() const { return models_; }
  serving::SequenceTable& sequences() const { return sequences_; }

  // The call is held until Remove, even if the answer is that there are too many.
  absl::Status Add(std::shared_ptr<Call> call);
  void Remove(const Call* call);
  void WaitUntilNoCalls(std::chrono::milliseconds limit);
  void StopReading();

  // Decodes a serialized ModelInferRequest, and releases the buffer.
  serving::Request Decode(grpc::ByteBuffer& buffer, Echo& echo) const;
  void Submit(serving::ModelHandle model, serving::Request request, serving::Reply reply) const;

 private:
  const serving::Repository& models_;
  serving::SequenceTable& sequences_;
  const size_t max_calls_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  absl::flat_hash_map<const Call*, std::shared_ptr<Call>> calls_;  // guarded by mutex_
};

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);
grpc::Status ToGrpc(const absl::Status& status);

// `errors_end_stream` is the header triton_grpc_error.
Call* StartStreamCall(CallHost& host, bool errors_end_stream);
// `method` lives as long as the call.
Call* StartUnaryCall(CallHost& host, std::string_view method);

}  // namespace parley::frontend
