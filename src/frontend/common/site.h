// What all connections of a server share.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/clock.h"
#include "base/executor.h"
#include "frontend/common/api_keys.h"
#include "serving/config/service.h"
#include "serving/upload.h"

namespace parley::frontend {

class Refusals;

struct ConnectionLimits {
  size_t max_body_bytes = size_t{64} << 20;       // of a body that is read into memory
  uint64_t max_upload_bytes = uint64_t{4} << 30;  // of one that goes to the disk
  size_t max_message_bytes = size_t{16} << 20;    // of a WebSocket's message or a Wyoming event
  // The time allowed for a request's head, and for each kProgressBytes that a client has to send or
  // to read.
  Clock::Duration timeout = std::chrono::seconds(60);
  // How long a WebSocket or a Wyoming connection may have no message and no work.
  Clock::Duration idle = std::chrono::minutes(10);

  static constexpr size_t kProgressBytes = 64 << 10;
};

// A site outlives its connections.
struct Site {
  const serving::Service& service;
  const ApiKeys& keys;
  Refusals& refusals;
  Clock& clock;
  Executor& workers;
  ConnectionLimits limits;
  // The model for clients that name none. Empty leaves the choice to FindSpeechModel.
  std::string default_speech_model;
  std::shared_ptr<serving::UploadedBytes> uploaded = std::make_shared<serving::UploadedBytes>(0);
};

}  // namespace parley::frontend
