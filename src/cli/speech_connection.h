// The command line's transport to a speech model behind Triton's gRPC protocol.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::cli {

using RequestParameters = std::map<std::string, std::variant<bool, int64_t, std::string>>;

struct SpeechRequest {
  // Comes back in the request's responses.
  uint64_t id = 0;
  uint64_t sequence_id = 0;
  bool start = false;
  bool end = false;
  // At most RemoteModel::fixed_samples, if that is set. They lie within `audio`.
  std::span<const float> samples;
  std::shared_ptr<const std::vector<float>> audio;
  RequestParameters parameters;
  std::vector<std::string> outputs;
};

struct SpeechResponse {
  uint64_t id = 0;
  absl::Status status;
  // No more responses to this request will come.
  bool final = true;
  std::map<std::string, std::string> outputs;
};

struct RemoteModel {
  std::string name;
  // The length to which WAV_DATA is padded; 0 if the model takes any.
  size_t fixed_samples = 0;
  bool batched = false;
  bool has_sample_count = false;
};

// One ModelStreamInfer call. Thread-safe. No method blocks or runs a handler.
class SpeechCall {
 public:
  // They run on gRPC's threads, one at a time.
  struct Handlers {
    std::function<void(SpeechResponse)> on_response;
    // Runs once, last. A call lasts until it is cancelled or lost, so the status is never OK.
    std::function<void(absl::Status)> on_end;
  };

  virtual ~SpeechCall() = default;

  // The caller bounds the queue. Does nothing once the call has ended.
  virtual void Send(SpeechRequest request) = 0;
  virtual void Cancel() = 0;
};

// One TCP connection. Thread-safe. Its calls end if the server stops answering liveness probes.
class SpeechConnection {
 public:
  // `address` is HOST:PORT. An empty `model` means the server's only one.
  static absl::StatusOr<std::shared_ptr<SpeechConnection>> Open(std::string_view address,
                                                                std::string_view model);

  virtual ~SpeechConnection() = default;

  virtual const RemoteModel& model() const = 0;

  // The call keeps itself and the connection alive until it has ended.
  virtual std::shared_ptr<SpeechCall> StartCall(SpeechCall::Handlers handlers) = 0;
};

// Random, since all of a server's clients share one space of ids. Thread-safe.
uint64_t NewSequenceId();

}  // namespace parley::cli
