#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "frontend/http/message.h"
#include "frontend/openai/audio/recording_options.h"
#include "frontend/openai/audio/transcript_json.h"
#include "subtitles/writer.h"

namespace parley::frontend::openai {

// Writes the answer about a recording as its utterances come, so that none of them is kept.
class RecordingAnswer {
 public:
  static constexpr size_t kMaxBytes = size_t{64} << 20;

  explicit RecordingAnswer(RecordingOptions options);

  // Returns the utterance's delta event for a stream, or an empty string.
  absl::StatusOr<std::string> Add(const Transcript& utterance);

  // The whole response. For a stream, the body is the last event.
  HttpResponse Finish(double seconds);

 private:
  void AddTimes(const Transcript& utterance);
  std::string VerboseMembers(double seconds) const;

  const RecordingOptions options_;
  TranscriptText transcript_;
  subtitles::Writer subtitles_;
  std::string cues_;
  std::string words_;
  std::string segments_;
  int segment_count_ = 0;
  std::set<std::string> warnings_;
};

}  // namespace parley::frontend::openai
