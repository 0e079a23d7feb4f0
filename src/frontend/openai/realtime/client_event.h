// What a client sends on a realtime socket, as plain values.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/openai/realtime/session_settings.h"

namespace parley::frontend::openai {

class Field;

struct ClientEvent {
  enum class Type {
    kInvalid,
    kUpdate,
    kBetaUpdate,
    kAppend,
    kCommit,
    kClear,
    kRespond,
    kCancel,
    kEdit
  };

  static constexpr size_t kMaxValues = 4096;
  static constexpr size_t kMaxIdBytes = 512;
  static constexpr size_t kMaxUpdateBytes = 256 << 10;

  Type type = Type::kInvalid;
  std::string id;
  absl::Status error;       // why it is invalid
  std::string audio;        // decoded
  SessionUpdate update;     // also for kRespond
  voice::Command command;   // for kRespond and kEdit
  std::string metadata;     // of kRespond, as JSON
  std::string response_id;  // of kCancel
};

ClientEvent ParseClientEvent(std::string_view text);

// Accepts an id that is not given.
absl::Status CheckId(const Field& id);

}  // namespace parley::frontend::openai
