// What a SpeechStream keeps of a recording, so that another server can go on with it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "parley/client/speech.h"
#include "speech_times.h"

namespace parley::client::internal {

// The part of a chunk that goes as one request.
struct SpeechPart {
  uint64_t recording = 0;
  uint64_t chunk = 0;
  size_t samples = 0;  // how many count as unanswered
  bool covers_chunk = false;
  bool last_chunk = false;

  Buffer audio;
  Parameters parameters;
  std::vector<std::string> outputs;
  bool hides_json = false;  // RESULT is asked for only to learn where utterances end
  bool repeated = false;    // a lost server had answered it, so its partial results are dropped
};

// The audio that the server has taken and that no final result covers yet, and its place in the
// recording. Not thread-safe.
class KeptRecording {
 public:
  // `start` are the parameters of the recording's first request.
  KeptRecording(uint64_t sequence_id, Parameters start, int sample_rate, size_t max_bytes);

  const Parameters& start() const { return start_; }

  // Makes the part own its audio, and ask for what Note needs.
  void Prepare(SpeechPart& part) const;

  // Records a successful response, and rewrites it as if no server had been lost.
  Status Note(const SpeechPart& part, bool answered, SpeechResult& result);

  // The parts of a new sequence: the kept audio in pieces of `step` bytes, and then `unanswered`.
  StatusOr<std::vector<SpeechPart>> Resume(std::vector<SpeechPart> unanswered, size_t step);

 private:
  // Negative while results are ahead of the answers.
  int64_t UnsettledSamples() const;

  const uint64_t first_sequence_id_;
  Parameters start_;
  const int64_t sample_rate_;
  const size_t max_samples_;
  SpeechPlace origin_;      // of the present sequence
  SpeechPlace settled_;     // no later result concerns what is before it
  int64_t taken_ = 0;       // the samples that have been answered
  std::deque<float> kept_;  // the most recent of those samples
  bool resumed_ = false;
  SpeechPart repeat_;  // the template for resent parts, without audio
};

}  // namespace parley::client::internal
