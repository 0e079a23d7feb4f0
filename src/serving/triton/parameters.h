// The named parameters of speech and voice models, which the console's socket and `parley talk` use
// too.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "serving/conversation.h"
#include "serving/parameter_value.h"
#include "serving/recognition.h"

namespace parley::serving {

// `first` is for a sequence's first request, the only one on which most parameters count.
absl::Status ReadSpeechParameters(const Parameters& parameters, bool first,
                                  Recognition& recognition);
absl::Status ReadVoiceParameters(Parameters parameters, bool first, VoiceInput& input);

// Reads a JSON object of sampling settings.
AnswerSettings AnswerSettingsOf(std::string json);

}  // namespace parley::serving
