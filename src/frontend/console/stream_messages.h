// The text messages of a client of /parley/stream.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "serving/parameter_value.h"

namespace parley::frontend {

struct StreamOpening {
  std::string model;  // empty for the default speech model
  serving::Parameters parameters;
  std::string sampling_json;  // empty if there is none
};

enum class StreamOp { kFinalize, kCancel, kEnd };

// Parses a socket's first message.
absl::StatusOr<StreamOpening> ParseStreamOpening(std::string_view text);

// Parses a later text message.
absl::StatusOr<StreamOp> ParseStreamOp(std::string_view text);

}  // namespace parley::frontend
