// The JSON that clients of the audio API send, as plain values.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/openai/audio/session_settings.h"

namespace parley::frontend::openai {

// An event on a realtime socket.
struct ClientEvent {
  enum class Type { kInvalid, kUpdate, kBetaUpdate, kAppend, kCommit, kClear };

  static constexpr size_t kMaxValues = 4096;
  static constexpr size_t kMaxIdBytes = 512;
  static constexpr size_t kMaxUpdateBytes = 256 << 10;

  Type type = Type::kInvalid;
  std::string id;
  absl::Status error;  // why it is invalid
  std::string audio;   // decoded
  SessionUpdate update;
};

ClientEvent ParseClientEvent(std::string_view text);

// The endpoint silence that a chunking_strategy sets, in milliseconds.
absl::StatusOr<std::optional<int>> ParseChunkingStrategy(std::string_view text);

}  // namespace parley::frontend::openai
