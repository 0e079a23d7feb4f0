#include "speech/stream/span_model.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/status_macros.h"
#include "speech/stream/audio_feed.h"
#include "speech/stream/driver.h"
#include "speech/stream/results.h"
#include "speech/stream/span.h"

namespace parley::speech {
namespace {

constexpr size_t kSamplesPerTask = 16000;
// A new draft needs this much new audio.
constexpr int kDraftSamples = 50 * kFrameSamples;
// Spans beyond those that the model can have started, so that it always sees more coming.
constexpr size_t kSpansAhead = 4;
// Each endpoint costs a whole span, and a shorter silence lies within words.
constexpr int kShortestPauseMs = 100;

// What makes one final result.
enum class Utterance { kStream, kSpan, kSegment };

Utterance UtteranceOf(const StreamOptions& options) {
  if (!options.segments) return Utterance::kStream;
  const bool at_pauses = options.work_class != WorkClass::kFiles || options.endpoint_silence_ms;
  return at_pauses ? Utterance::kSpan : Utterance::kSegment;
}

Pauses PausesOf(const StreamOptions& options) {
  Pauses pauses{.cut = UtteranceOf(options) == Utterance::kSpan};
  if (const std::optional<int> silence = options.endpoint_silence_ms) {
    pauses.frames = std::max(*silence, kShortestPauseMs) * kFramesInSecond / 1000;
  }
  return pauses;
}

// A span, and the state of its request to the model.
struct PendingSpan {
  explicit PendingSpan(Clip clip) : span(std::move(clip)) {}

  Span span;
  bool closes = false;  // it ends with a chunk that is last or finalizes
  bool submitted = false;
  std::atomic<bool> cancelled = false;
  absl::StatusOr<SpanHypothesis> hypothesis;
  std::atomic<bool> decoded = false;  // publishes `hypothesis`
};

class SpanStream final : public StreamDriver {
 public:
  SpanStream(std::shared_ptr<SpanModel> model, Executor& executor, const StreamOptions& options,
             SpanDecoder decoder, AudioFeed feed)
      : StreamDriver(options.work_class, model->info().why_no_lattices),
        model_(std::move(model)),
        executor_(executor),
        utterance_(UtteranceOf(options)),
        live_(options.work_class != WorkClass::kFiles),
        decoder_(std::move(decoder)),
        feed_(std::move(feed)),
        cutter_(model_->max_frames(), PausesOf(options)),
        results_(options),
        language_(decoder_.language) {}

  // The model may be decoding spans whose chunks are already answered.
  void Cancel() override {
    StreamDriver::Cancel();
    Wake();
  }

 private:
  void Schedule() override {
    executor_.Post(work_class(), [self = Share(this)] {
      if (self->Run()) self->Schedule();
    });
  }

  void Begin(AudioChunk chunk, float peak) override { feed_.Begin(std::move(chunk), peak); }

  absl::Status Poll() override {
    for (const auto& pending : spans_) {
      PARLEY_RETURN_IF_ERROR(Decode(pending));
      if (language_) continue;
      // Until the language is known, each span depends on those before it.
      if (pending->span.sure_of_language()) language_ = pending->span.language();
      if (!language_ && !pending->span.done()) break;
    }
    for (; !spans_.empty() && spans_.front()->span.done(); spans_.pop_front()) {
      AddResults(spans_.front()->span, spans_.front()->closes);
    }
    PollDraft();
    return absl::OkStatus();
  }

  absl::StatusOr<Progress> Process(std::vector<Transcript>& results) override {
    if (feed_.has_more()) {
      if (spans_.size() >= model_->capacity() + kSpansAhead ||
          (!spans_.empty() && model_->Waiting(work_class()) >= kSpansAhead)) {
        return Progress::kBlocked;
      }
      CutMoreAudio();
      return Progress::kNeedsWork;
    }
    // Files run ahead, so that their spans fill batches. Live utterances come with their chunk.
    const bool waits = feed_.flushed() || (live_ && utterance_ != Utterance::kStream);
    if (waits && !spans_.empty()) return Progress::kBlocked;
    if (live_ && feed_.partial() != Partial::kNone) StartDraftIfThereIsRoom();
    results = TakeResults();
    feed_.End(results);
    return Progress::kDone;
  }

  void Release() override {
    for (const auto& pending : std::exchange(spans_, {})) pending->cancelled = true;
    DropDraft();
    feed_.End({});
  }

  void CutMoreAudio() {
    const std::span<float> samples = feed_.Read(kSamplesPerTask);
    for (float& sample : samples) sample /= 32768;
    for (Clip& clip : cutter_.Add(samples)) AddSpan(std::move(clip));
    if (feed_.flushed()) AddSpan(cutter_.Flush()).closes = true;
  }

  PendingSpan& AddSpan(Clip clip) {
    DropDraft();
    return *spans_.emplace_back(std::make_shared<PendingSpan>(std::move(clip)));
  }

  // Takes the span's hypothesis if it has come, and submits the audio that the span still needs.
  absl::Status Decode(const std::shared_ptr<PendingSpan>& pending) {
    Span& span = pending->span;
    if (pending->submitted) {
      if (!pending->decoded.exchange(false)) return absl::OkStatus();
      pending->submitted = false;
      PARLEY_RETURN_IF_ERROR(pending->hypothesis.status());
      span.Take(*std::move(pending->hypothesis));
    }
    if (span.done()) return absl::OkStatus();
    pending->submitted = true;
    const bool draft = pending == drafting_;
    decoder_.submit({.samples = span.NextSamples(),
                     .language = language_ ? language_ : span.language(),
                     .draft = draft,
                     .work_class = draft ? WorkClass::kInteractive : work_class(),
                     .cancelled = {pending, &pending->cancelled},
                     .done = [self = Share(this), pending](absl::StatusOr<SpanHypothesis> result) {
                       pending->hypothesis = std::move(result);
                       pending->decoded = true;
                       self->Wake();
                     }});
    return absl::OkStatus();
  }

  void AddResults(const Span& span, bool closes) {
    std::erase_if(draft_, [&](const Word& word) { return word.start <= span.end(); });
    Transcript& open = results_.open();
    if (span.language()) open.language = model_->info().languages[*span.language()];
    for (const std::vector<Word>& words : span.segments()) {
      Append(words, open);
      if (utterance_ != Utterance::kSegment) continue;
      results_.Close(words.front().start, words.back().end,
                     !closes || &words != &span.segments().back());
    }
    if (utterance_ == Utterance::kSpan && !open.words.empty()) {
      results_.Close(open.start, span.end(), !closes);
    } else if (closes && (utterance_ != Utterance::kSegment || span.segments().empty())) {
      results_.Close(open.start, span.end(), false);
    }
    if (utterance_ != Utterance::kStream) open.start = span.end();
  }

  void StartDraftIfThereIsRoom() {
    const Clip& open = cutter_.open_clip();
    const int64_t drafted = std::max(drafted_to_, open.first_sample);
    const int64_t end = open.first_sample + std::ssize(open.samples);
    if (drafting_ != nullptr || !spans_.empty() || end - drafted < kDraftSamples ||
        !cutter_.SpokeSince(drafted) || !model_->HasRoomForDraft()) {
      return;
    }
    drafted_to_ = end;
    drafting_ = std::make_shared<PendingSpan>(open);
    PollDraft();
  }

  void PollDraft() {
    if (drafting_ == nullptr) return;
    if (!Decode(drafting_).ok()) return DropDraft();  // the stream can do without it
    if (!drafting_->span.done()) return;
    draft_.clear();
    for (const std::vector<Word>& words : drafting_->span.segments()) {
      draft_.insert(draft_.end(), words.begin(), words.end());
    }
    for (Word& word : draft_) word.settled = false;
    drafting_ = nullptr;
  }

  void DropDraft() {
    if (drafting_ != nullptr) std::exchange(drafting_, nullptr)->cancelled = true;
  }

  std::vector<Transcript> TakeResults() {
    const double seconds = feed_.seconds();
    Transcript draft{.end = seconds};
    Append(draft_, draft);
    std::vector<Transcript> results = results_.Take(feed_.partial(), draft);
    const bool paused = cutter_.TakePause() && utterance_ == Utterance::kStream;
    for (Transcript& result : results) {
      if (!result.final) result.endpoint = paused;
      // Resampling may round the length up.
      for (Word& word : result.words) {
        word.start = std::min(word.start, seconds);
        word.end = std::min(word.end, seconds);
      }
      result.end = std::min(result.end, seconds);
      result.start = std::min(result.start, result.end);
    }
    return results;
  }

  const std::shared_ptr<SpanModel> model_;
  Executor& executor_;
  const Utterance utterance_;
  const bool live_;
  const SpanDecoder decoder_;

  AudioFeed feed_;
  Cutter cutter_;
  std::deque<std::shared_ptr<PendingSpan>> spans_;
  ResultList results_;
  std::optional<int> language_;
  // Partial results end with a draft: the words of the cutter's open clip, as last decoded.
  std::shared_ptr<PendingSpan> drafting_;
  int64_t drafted_to_ = 0;  // a sample of the stream
  std::vector<Word> draft_;
};

}  // namespace

std::unique_ptr<Recognizer> MakeSpanRecognizer(std::shared_ptr<SpanModel> model,
                                               Executor& executor) {
  const auto open = [model, &executor](const StreamOptions& options) -> OpenedStream {
    PARLEY_ASSIGN_OR_RETURN(auto decoder, model->NewDecoder(options));
    PARLEY_ASSIGN_OR_RETURN(auto feed, AudioFeed::Create(options.sample_rate, kVadSampleRate));
    return MakeStream(std::make_shared<SpanStream>(model, executor, options, std::move(decoder),
                                                   std::move(feed)));
  };
  RecognizerInfo info = model->info();
  info.streaming = false;
  return MakeRecognizer(std::move(info), open);
}

}  // namespace parley::speech
