// The settings that come from environment variables.
#pragma once

#include <filesystem>
#include <string>

namespace parley::hub {

// An empty variable counts as unset.
std::string Variable(const char* name, const std::string& otherwise = "");

// How to reach the Hugging Face hub.
struct HuggingFace {
  // From the variables and the stored token that huggingface_hub reads.
  static HuggingFace Read();

  std::filesystem::path cache;  // shared with huggingface_hub
  std::string endpoint;         // without a slash at its end
  std::string token;            // may be empty
  std::string token_source;     // its variable or file
  bool token_disabled = false;
  bool offline = false;
};

}  // namespace parley::hub
