#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/memory_budget.h"
#include "parley/recognizer.h"
#include "serving/models/speech/audio_input.h"
#include "serving/models/speech/file_queue.h"
#include "serving/models/speech/live_stream.h"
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
    RequestContext context;
    std::shared_ptr<Carrier> carrier;
    FileQueue::Turn turn;
  };

  absl::Status Begin(Request& request);
  void Start(const Request& request, StreamSetup setup);
  // Moves the audio in hand to the disk.
  void Park(void (SpeechSequence::*then)());
  void WaitForTurn();
  // Has a worker call `step`.
  template <typename Step>
  void Later(WorkClass work_class, Step step);
  void ReadChunk();
  absl::StatusOr<bool> Admit(const LiveStream::Chunk& first, LiveStream::Backlog backlog);
  void PushChunk(AudioChunk chunk);
  void PushChunkSoon(AudioChunk chunk);
  void ShowBacklog(absl::FunctionRef<bool(const LiveStream::Chunk&)> visit) const;
  bool cancelled();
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
  std::optional<MemoryBudget::Claim> claim_;
  std::optional<LiveStream> admission_;  // not for files
  bool tied_to_carrier_ = false;
  bool admitted_ = false;
  bool live_ = false;  // counted among the model's live streams

  std::mutex mutex_;                      // for Cancel
  std::shared_ptr<SpeechStream> stream_;  // written under mutex_
  bool cancelled_ = false;                // guarded by mutex_
};

}  // namespace parley::serving
