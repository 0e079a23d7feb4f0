// The files of a Piper voice: NAME.onnx, and its settings in NAME.onnx.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/synthesizer.h"

namespace parley::synthesis {

// The .onnx files that have their settings beside them: the path itself, or those in that folder.
std::vector<std::filesystem::path> FindVoices(const std::filesystem::path& path);

struct VoiceConfig {
  // Reads the settings of a voice's .onnx file, which need not exist yet.
  static absl::StatusOr<VoiceConfig> Read(const std::filesystem::path& voice);

  // The id for a speaker's name or number, or for the default one if that is empty.
  absl::StatusOr<int64_t> SpeakerId(std::string_view speaker) const;

  SynthesizerInfo info;
  std::vector<int64_t> speaker_ids;  // of info.speakers
  std::string espeak_voice;          // empty if the voice reads letters instead of phonemes
  float noise_scale = 0;
  float length_scale = 0;
  float noise_w = 0;
  // Has "^" and "$" for a phrase's start and end, and "_", which follows each phoneme.
  std::map<std::string, std::vector<int64_t>, std::less<>> ids;
  std::vector<std::string> clusters;  // vowels that count as one phoneme, the longest first
};

}  // namespace parley::synthesis
