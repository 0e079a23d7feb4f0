#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "cli/common/engine_flags.h"
#include "cli/common/raw_audio_flags.h"
#include "cli/common/server_flags.h"
#include "subtitles/cues.h"

namespace parley::cli {

struct TranscribeFlags {
  // These point into this object.
  std::vector<Flag> CommonFlags();
  std::vector<FlagGroup> Groups();

  // Refuses flags that do not go together.
  absl::Status CheckUse() const;

  // Whether the arguments can stand for more than one recording.
  bool several() const;
  SubtitleLayout layout() const;

  std::vector<std::string> files;
  std::string model;
  ServerFlags server;
  std::string format = "text";
  std::optional<int> max_line_width;
  std::optional<int> max_lines;
  std::string output_dir;
  std::string reference;
  bool live = false;
  bool separate_channels = false;
  std::optional<int> track;
  RawAudioFlags raw;
  StreamOptions stream;  // without the phrases and boosts, which these two files hold
  std::string phrases;
  std::string boost;
  bool no_progress = false;
  bool timings = false;
  EngineFlags engine;
};

}  // namespace parley::cli
