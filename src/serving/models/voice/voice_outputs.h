#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "serving/model.h"
#include "serving/models/voice/turn_taker.h"

namespace parley::serving {

// Makes the outputs of one request's responses.
class VoiceOutputs {
 public:
  static std::vector<TensorSpec> Specs();

  explicit VoiceOutputs(const Request& request);

  // What to ask of the speech model.
  std::vector<std::string> SpeechOutputs() const;
  // The speech model's RESULT for an utterance that has closed. It goes out with the next event.
  void AddUtterance(std::string_view json);

  // For a caller that takes one response, only the final event has outputs.
  std::vector<Tensor> Make(const VoiceEvent& event);

 private:
  bool Wants(std::string_view name) const;
  std::string TakeResult(const VoiceEvent& event);

  std::vector<std::string> wanted_;
  bool joined_;
  std::string heard_;
  std::string utterances_;
};

}  // namespace parley::serving
