#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "parley/recognizer.h"
#include "serving/models/speech/audio_input.h"
#include "serving/models/speech/headroom.h"
#include "serving/models/speech/speech_model.h"

namespace parley::serving {

// One audio stream: feeds each request to the engine, a chunk at a time, and answers it.
class SpeechSequence final : public Sequence, public std::enable_shared_from_this<SpeechSequence> {
 public:
  explicit SpeechSequence(std::shared_ptr<SpeechModel> model) : model_(std::move(model)) {}
  ~SpeechSequence() override { SetLive(false); }

  void Run(Request request, Reply reply) override;
  void Cancel() override;

 private:
  // The request being answered.
  struct Pending {
    Reply reply;
    Partial partial = Partial::kNone;
    bool lattice = false;
    bool last = false;
    bool finalize = false;
    double chunk_seconds = 0;
    std::optional<Stopwatch> since_arrival;
  };

  double waited() const { return pending_.since_arrival ? pending_.since_arrival->seconds() : 0; }
  absl::Status Begin(Request& request);
  void PushChunkLater();
  void PushChunk();
  absl::Status OpenStreamAt(int sample_rate);
  void OnResults(SpeechStream::Results results);
  void SetLive(bool live);
  void Finish(Response response);

  const std::shared_ptr<SpeechModel> model_;

  // One thread at a time uses these, since one request runs at a time.
  StreamOptions options_;
  std::optional<AudioInput> input_;
  bool has_samples_ = false;
  Pending pending_;
  std::unique_ptr<Headroom::Stream> admitted_;
  bool live_ = false;  // counted among the model's live streams

  std::mutex mutex_;                      // for Cancel
  std::shared_ptr<SpeechStream> stream_;  // written under mutex_
  bool cancelled_ = false;                // guarded by mutex_
};

}  // namespace parley::serving
