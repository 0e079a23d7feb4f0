// SubRip (SRT) and WebVTT files from the words of a transcription.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace parley {

struct Transcription;

enum class SubtitleFormat { kSrt, kVtt };

struct SubtitleLayout {
  static constexpr int kMaxLineWidth = 1000;
  static constexpr int kMaxLines = 10;

  // In columns. Only a word that is wider by itself passes it.
  int max_line_width = 42;
  int max_lines = 2;
};

// Goes by the words of the segments, which may have been corrected, and by the duration.
// INVALID_ARGUMENT for a time that is negative, not finite or over a year. Thread-safe.
absl::StatusOr<std::string> WriteSubtitles(const Transcription& transcription,
                                           SubtitleFormat format,
                                           const SubtitleLayout& layout = {});

}  // namespace parley
