// What the client needs of gRPC. Tests put a fake in its place.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parley/client/buffer.h"
#include "parley/client/options.h"
#include "parley/client/status.h"

namespace parley::client::internal {

// A serialized message, in pieces that all have owners.
using Message = std::vector<Buffer>;

inline size_t SizeOf(const Message& message) {
  size_t size = 0;
  for (const Buffer& piece : message) size += piece.size();
  return size;
}

// A call's options, merged with the defaults and checked.
struct CallSettings {
  std::optional<std::chrono::system_clock::time_point> deadline;
  Headers headers;
  Compression compression = Compression::kNone;
  bool wait_for_ready = false;
};

// Call either Run or Start, once. Cancel works from any thread, even before that.
class UnaryCall {
 public:
  using Done = std::function<void(const Status&, const Message& reply)>;

  virtual ~UnaryCall() = default;
  virtual Status Run(const Message& request, Message& reply) = 0;
  // `done` runs once, on any thread, and must not block.
  virtual void Start(const Message& request, Done done) = 0;
  virtual void Cancel() = 0;
};

// One ModelStreamInfer call. Thread-safe. After the end, its methods do nothing.
class StreamCall {
 public:
  // Its methods run on any threads, and must not block.
  class Observer {
   public:
    virtual ~Observer() = default;
    // Not called if the write fails; the end follows then.
    virtual void OnWritten() = 0;
    virtual void OnRead(const Message& message) = 0;
    // The last event, sent once: after Cancel, or in place of the answer to a Read.
    virtual void OnEnd(const Status& status) = 0;
  };

  virtual ~StreamCall() = default;
  // Comes before anything but Cancel, and includes the first Read.
  virtual void Start(std::shared_ptr<Observer> observer) = 0;
  // One Write or CloseSend at a time, and one Read.
  virtual void Write(const Message& message) = 0;
  virtual void CloseSend() = 0;
  virtual void Read() = 0;
  virtual void Cancel() = 0;
};

// Thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;
  // `method` is the whole path.
  virtual std::shared_ptr<UnaryCall> NewUnaryCall(std::string method,
                                                  const CallSettings& settings) = 0;
  virtual std::shared_ptr<StreamCall> NewStreamCall(const CallSettings& settings) = 0;
  virtual uint64_t id() const = 0;
};

inline std::string PathOf(std::string_view method) {
  return std::string("/inference.GRPCInferenceService/").append(method);
}

}  // namespace parley::client::internal
