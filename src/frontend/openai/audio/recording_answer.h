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

  // Returns the utterance's delta event for a stream, or an empty string. `channel` counts from 1,
  // and is 0 for mixed channels.
  absl::StatusOr<std::string> Add(const Transcript& utterance, int channel);
  // Refuses a transcript of this size if it is past the limit.
  static absl::Status CheckSize(size_t bytes);

  // The whole response. For a stream, the body is the last event.
  HttpResponse Finish(double seconds);

 private:
  void AddTimes(const Transcript& utterance, int channel);
  std::string VerboseMembers(double seconds) const;

  const RecordingOptions options_;
  TranscriptText transcript_;
  subtitles::Writer subtitles_;
  std::string cues_;
  std::string words_;
  std::string segments_;
  int segment_count_ = 0;
  int channel_ = 0;  // of the latest utterance
  std::set<std::string> warnings_;
};

}  // namespace parley::frontend::openai
