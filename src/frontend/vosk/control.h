// The text messages of Vosk's clients.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::frontend::vosk {

// What a message leaves out stays as it was.
struct Config {
  std::optional<std::string> model;
  std::optional<std::string> language;
  std::optional<int> sample_rate;
  std::optional<bool> words;
  std::optional<int> alternatives;
  std::optional<std::vector<std::string>> phrases;

  // Whether the stream must start afresh, which is so for all changes but that of `words`.
  bool Add(Config later);
};

struct Control {
  enum class Kind { kConfig, kEof, kReset };

  Kind kind = Kind::kConfig;
  Config config;
};

absl::StatusOr<Control> ParseControl(std::string_view text);

}  // namespace parley::frontend::vosk
