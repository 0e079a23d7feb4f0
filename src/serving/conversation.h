// What a voice model takes. It answers with voice::Events.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "parley/generation.h"
#include "serving/recognition.h"
#include "voice/events.h"

namespace parley::serving {

// A client's changes to the defaults of whichever language model the conversation runs on.
struct AnswerSettings {
  // Some clients repeat their settings with each chunk. Those with the key in force are skipped.
  std::string key;
  std::function<absl::Status(DecodeOptions&)> apply;
};

struct VoiceInput {
  Recognition speech;
  std::optional<AnswerSettings> settings;  // for the answers from now on
  bool cancel = false;                     // stop the answer that is under way

  // Read on a sequence's first request only.
  std::optional<std::string> system;
  int interrupt_words = voice::ConversationOptions().interrupt_words;
};

}  // namespace parley::serving
