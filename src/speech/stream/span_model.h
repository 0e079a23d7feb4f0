// The interface of a family that decodes whole spans of audio, such as Whisper. Streams cut their
// audio into spans, and the model batches the spans of all streams as suits it.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::speech {

// What a model makes of a span. Times are seconds from the span's start.
struct SpanHypothesis {
  struct Segment {
    // The audio that the model claims to have covered, which may reach beyond the words.
    double start = 0;
    double end = 0;
    std::vector<Word> words;
  };

  std::vector<Segment> segments;
  std::optional<int> language;  // an index into RecognizerInfo::languages
  float language_probability = 1;
};

struct SpanRequest {
  std::vector<float> samples;   // at 16 kHz, within ±1
  std::optional<int> language;  // detected if absent
  bool draft = false;           // for a partial result, so speed counts more than accuracy
  WorkClass work_class = WorkClass::kFiles;
  std::shared_ptr<const std::atomic<bool>> cancelled;
  // Must be called exactly once, also after a cancel. It does not block.
  absl::AnyInvocable<void(absl::StatusOr<SpanHypothesis>) &&> done;
};

// A model with one stream's options applied.
struct SpanDecoder {
  // Set if the language needs no detecting, so that spans do not wait for each other to learn it.
  std::optional<int> language;
  std::function<void(SpanRequest)> submit;
};

// Thread-safe. It outlives its decoders.
class SpanModel {
 public:
  virtual ~SpanModel() = default;

  virtual const RecognizerInfo& info() const = 0;
  // The longest span, in the frames of vad/.
  virtual int max_frames() const = 0;
  virtual absl::StatusOr<SpanDecoder> NewDecoder(const StreamOptions& options) = 0;

  // Streams pace themselves by these: how many requests of a class can run at once, how many have
  // not started, and whether a worker is free for a draft.
  virtual size_t capacity() const = 0;
  virtual size_t Waiting(WorkClass work_class) = 0;
  virtual bool HasRoomForDraft() = 0;
};

// The executor must outlive the recognizer and its streams.
std::unique_ptr<Recognizer> MakeSpanRecognizer(std::shared_ptr<SpanModel> model,
                                               Executor& executor);

}  // namespace parley::speech
