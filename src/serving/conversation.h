// What a voice model takes. It answers with voice::Events.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "parley/generation.h"
#include "serving/generation.h"
#include "serving/recognition.h"
#include "voice/events.h"

namespace parley::serving {

// A client's changes to the defaults of whichever language model the conversation runs on.
struct AnswerSettings {
  // Some clients repeat their settings with each chunk. Those with the key in force are skipped.
  std::string key;
  std::function<absl::Status(DecodeOptions&)> apply;
};

struct VoiceSetup {
  std::optional<std::string> system;
  Chat chat;  // without turns. A voice model thinks only if it names an effort
  std::optional<int> max_tokens;
  bool speak = true;  // if the model can
  SynthesisOptions sound;
  voice::TurnRules rules;
};

struct VoiceInput {
  Recognition speech;
  // Drops the audio that has not been transcribed, and reads `speech.setup` anew.
  bool new_stream = false;
  bool clear = false;       // forget the user's turn so far, with its audio
  bool keeps_turn = false;  // although `speech` finalizes
  bool cancel = false;      // stop the answer that is under way

  // Both are for the answers from now on or, with an Ask, for that answer alone.
  std::optional<VoiceSetup> setup;
  std::optional<AnswerSettings> settings;

  std::optional<voice::Command> command;  // instead of `speech`, and not in the first request
};

}  // namespace parley::serving
