// The fields that only a chat has, as the inputs and parameters of a language model.
#pragma once

#include "absl/status/statusor.h"
#include "serving/request.h"

namespace parley::frontend::openai {

class Field;

absl::Status ReadMessages(const Field& messages, serving::Request& request);

// Whether the answer may call a tool.
absl::StatusOr<bool> ReadTools(const Field& body, serving::Request& request);

}  // namespace parley::frontend::openai
