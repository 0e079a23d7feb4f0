// The fields that only a chat has, its messages and its tools.
#pragma once

#include "absl/status/status.h"
#include "serving/generation.h"

namespace parley::frontend::openai {

class Field;

absl::Status ReadMessages(const Field& messages, serving::Chat& chat);
absl::Status ReadTools(const Field& body, serving::Chat& chat);

}  // namespace parley::frontend::openai
