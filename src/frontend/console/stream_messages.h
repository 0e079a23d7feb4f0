// The text messages of the console's WebSockets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/http/web_socket.h"
#include "serving/parameter_value.h"
#include "voice/events.h"

namespace parley::frontend {

struct StreamOpening {
  std::string model;  // empty for the default speech model
  serving::Parameters parameters;
  std::string sampling_json;          // empty if there is none
  std::vector<voice::Item> messages;  // an earlier conversation to go on from
};

enum class StreamOp { kFinalize, kCancel, kEnd };

// Parses a socket's first message.
absl::StatusOr<StreamOpening> ParseStreamOpening(std::string_view text);

// Parses a later text message.
absl::StatusOr<StreamOp> ParseStreamOp(std::string_view text);

// Sends the error as a message too, since a close frame has room for only its start.
void CloseWithError(WebSocket& socket, const absl::Status& status);

}  // namespace parley::frontend
