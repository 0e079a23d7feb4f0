#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "speech/stream/span_model.h"
#include "speech/whisper/search.h"

namespace parley::speech::whisper {

struct WindowRequest : SpanRequest {
  DecodingOptions options;
};

// Runs the requests of all streams of one model. It lives as long as it has work. recognizer.cc
// adds the rest of the interface.
//
// An encoder has rows enough for a worker of its own. The decoder has one row for each request, and
// is bound by reading its weights, so all requests of a class share its steps.
class Scheduler : public SpanModel, public std::enable_shared_from_this<Scheduler> {
 public:
  // Files wait to be decoded until they are this many, if more are coming.
  static constexpr size_t kGoodBatch = 8;
  // Streams cut no more audio while this many windows wait.
  static constexpr size_t kBacklog = 4;
  // The most cross-attention keys and values that one class holds.
  static constexpr size_t kMaxEncodedBytes = size_t{1} << 30;

  Scheduler(std::shared_ptr<const Model> model, Executor& executor,
            std::function<void(const BatchReport&)> on_batch);

  int max_frames() const override {
    return model_->window_frames() * transformer::LogMel::kHop / kFrameSamples;
  }
  bool HasBacklog(WorkClass work_class) override;
  bool HasRoomForDraft() override;

 protected:
  const Model& model() const { return *model_; }
  void Submit(WindowRequest request);

 private:
  struct Window {
    WindowRequest request;
    std::optional<Search> search;
  };
  struct ClassQueue {
    // Guarded by mutex_.
    std::deque<WindowRequest> waiting;
    std::list<Window> encoded;
    size_t active = 0;    // from the start of the encoder to their end
    size_t encoding = 0;  // among the active
    size_t capacity = 1;  // for the active, as the memory last allowed
    bool decoding = false;
    // These belong to the decoding task.
    std::unique_ptr<TextDecoder> decoder;
    std::list<Window> searching;
  };

  // These need mutex_.
  void Dispatch(WorkClass work_class);
  bool ShouldDecode(WorkClass work_class, size_t good_batch) const;
  void StartEncoding(WindowRequest request);
  void StartDecoding(WorkClass work_class);

  Steps Encode(nn::Queue& queue, Window& window) const;
  Steps Decode(nn::Queue& queue, WorkClass work_class);
  bool RefillBatch(WorkClass work_class);
  void End(WindowRequest request, absl::StatusOr<SpanHypothesis> result);
  ClassQueue& QueueOf(WorkClass work_class) { return classes_[static_cast<int>(work_class)]; }

  const std::shared_ptr<const Model> model_;
  Executor& executor_;
  const std::function<void(const BatchReport&)> on_batch_;
  const size_t capacity_;

  std::mutex mutex_;
  std::array<ClassQueue, 3> classes_;  // by WorkClass
};

}  // namespace parley::speech::whisper
