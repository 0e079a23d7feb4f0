#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/generation.h"

namespace parley::serving {

// Reads the input `messages`, a JSON list. Its image and audio parts take the files in order.
absl::StatusOr<std::vector<ChatTurn>> ReadMessages(std::string_view json,
                                                   std::span<const std::string_view> images,
                                                   std::span<const std::string_view> audio);

}  // namespace parley::serving
