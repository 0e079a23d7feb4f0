// What the streams of all families have in common. step_model.cc, span_model.cc and second_pass.cc
// each derive from it, and say only how a chunk is worked on.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "parley/recognizer.h"

namespace parley::speech {

absl::Status RecognitionFailure(const std::exception& error);

// For a model that might refuse the boosts. Keywords beyond their limit are left out.
StreamOptions WithBoostsAsKeywords(StreamOptions options);

// Checks and queues a stream's chunks, and answers each exactly once, in order.
//
// A stream is idle or has one owner, which alone calls Run, Fail and the private virtual functions.
// Schedule begins an ownership, which may pass from task to task, and ends when Run returns false.
// No lock is held during a virtual function or a callback.
class StreamDriver : public std::enable_shared_from_this<StreamDriver> {
 public:
  virtual ~StreamDriver() = default;

  // These three are thread-safe.
  void Push(AudioChunk chunk, SpeechStream::Callback done);
  virtual void Cancel() { cancelled_ = true; }
  WorkClass work_class() const { return yields_ ? WorkClass::kFiles : work_class_; }

  // Answers the chunks that are complete. True if the next one needs work, which the owner does
  // before it calls Run again.
  [[nodiscard]] bool Run();
  // Ends the stream: Run answers this chunk and all later ones with the error.
  void Fail(const absl::Status& error);

 protected:
  enum class Progress {
    kDone,       // the chunk has its results
    kNeedsWork,  // from the owner
    kBlocked,    // until the next Wake
  };

  // `why_no_lattices` is that of RecognizerInfo, and is borrowed.
  StreamDriver(WorkClass work_class, std::string_view why_no_lattices)
      : work_class_(work_class), why_no_lattices_(why_no_lattices) {}

  // Has the stream run again. Thread-safe.
  void Wake() { WakeAndUnlock(std::unique_lock(mutex_)); }

  template <typename Derived>
  static std::shared_ptr<Derived> Share(Derived* self) {
    return std::static_pointer_cast<Derived>(self->shared_from_this());
  }

 private:
  struct Queued {
    AudioChunk chunk;
    float peak = 0;
    SpeechStream::Callback done;
  };

  // Sees to it that Run is called.
  virtual void Schedule() = 0;
  // Takes up the next chunk. `peak` is the largest magnitude among its samples.
  virtual void Begin(AudioChunk chunk, float peak) = 0;
  // Collects work that runs in the background, whether or not there is a chunk.
  virtual absl::Status Poll() { return absl::OkStatus(); }
  virtual absl::StatusOr<Progress> Process(std::vector<Transcript>& results) = 0;
  // Frees what a stream that has ended or failed no longer needs. It may be called twice.
  virtual void Release() = 0;

  absl::Status Admit(const AudioChunk& chunk, float peak) const;  // needs mutex_
  void WakeAndUnlock(std::unique_lock<std::mutex> lock);
  std::optional<Queued> Pop();
  absl::StatusOr<Progress> Advance(std::vector<Transcript>& results);

  const WorkClass work_class_;
  const std::string_view why_no_lattices_;
  std::atomic<bool> yields_ = false;
  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;  // guards these five
  std::deque<Queued> queue_;
  size_t queued_samples_ = 0;
  bool ended_ = false;
  bool owned_ = false;
  bool woken_ = false;  // while owned, so the owner must look again before it lets go

  // These belong to the owner.
  SpeechStream::Callback done_;  // null between chunks
  bool last_ = false;
  absl::Status failure_;
};

// The caller's handle, whose destructor cancels the stream.
std::unique_ptr<SpeechStream> MakeStream(std::shared_ptr<StreamDriver> driver);

using OpenedStream = absl::StatusOr<std::unique_ptr<SpeechStream>>;
using StreamOpener = absl::AnyInvocable<OpenedStream(const StreamOptions&) const>;

class DrivenRecognizer : public Recognizer {
 public:
  // `open` is called from any thread, with options that are in range and name their sample rate.
  DrivenRecognizer(RecognizerInfo info, StreamOpener open)
      : info_(std::move(info)), open_(std::make_shared<StreamOpener>(std::move(open))) {}

  const RecognizerInfo& info() const override { return info_; }
  OpenedStream OpenStream(const StreamOptions& given) override;

 private:
  const RecognizerInfo info_;
  const std::shared_ptr<const StreamOpener> open_;
};

std::unique_ptr<Recognizer> MakeRecognizer(RecognizerInfo info, StreamOpener open);

}  // namespace parley::speech
