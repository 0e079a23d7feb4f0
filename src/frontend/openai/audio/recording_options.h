// The fields of a request to transcribe or translate a recording.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "frontend/http/message.h"
#include "frontend/openai/audio/hints.h"

namespace parley::frontend::openai {

enum class Task { kTranscribe, kTranslate };
enum class ResponseFormat { kJson, kVerboseJson, kText, kSrt, kVtt };

struct RecordingOptions {
  Task task = Task::kTranscribe;
  std::string model;
  Hints hints;
  ResponseFormat format = ResponseFormat::kJson;
  bool word_times = false;
  bool segment_times = false;
  bool logprobs = false;
  bool stream = false;
  bool separate_channels = false;
  int track = 0;  // from 1, or 0 for the one that has sound
};

// Ignores fields that it does not know, and empty ones.
absl::StatusOr<RecordingOptions> ReadRecordingOptions(const Fields& fields, Task task);

}  // namespace parley::frontend::openai
