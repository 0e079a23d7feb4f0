#include "speech/stream/second_pass.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/spacing.h"
#include "base/status_macros.h"
#include "speech/stream/chunk_queue.h"

namespace parley::speech {
namespace {

constexpr const char* kWhyNoLattices =
    "a model with a second pass gives no lattices, because its final words are Whisper's; leave "
    "out the lattice, or load the Kaldi model alone";

// A partial result lists at most this many words of earlier utterances, so its cost levels off.
constexpr size_t kMaxEarlierWords = 200;

void AppendWords(const Transcript& part, Transcript& whole) {
  absl::StrAppend(&whole.text, whole.text.empty() || part.text.empty() ? "" : SpaceBefore(part),
                  part.text);
  whole.words.insert(whole.words.end(), part.words.begin(), part.words.end());
}

// Turns a stream's utterances, in order, into the results that its options ask for.
class ResultList {
 public:
  explicit ResultList(const StreamOptions& options)
      : segments_(options.segments), with_alternative_(options.alternatives > 0) {}

  void Add(const Transcript& utterance) {
    if (segments_) open_.start = utterance.start;
    open_.end = utterance.end;
    AppendWords(utterance, open_);
    if (!utterance.language.empty()) open_.language = utterance.language;
    if (open_.warnings.empty()) open_.warnings = utterance.warnings;
    had_endpoint_ |= utterance.endpoint;
    if (utterance.endpoint && !segments_) return;

    Transcript& result = closed_.emplace_back(std::exchange(
        open_, {.segment = open_.segment + 1, .start = utterance.end, .language = open_.language}));
    result.final = true;
    result.endpoint = utterance.endpoint;
    if (with_alternative_) result.alternatives.push_back({result.text, result.words});
  }

  // The final results since the last call, and then a partial one that ends with `guess`.
  std::vector<Transcript> Take(Partial partial, Transcript guess) {
    std::vector<Transcript> results = std::exchange(closed_, {});
    const bool had_endpoint = std::exchange(had_endpoint_, false);
    if (partial == Partial::kNone) return results;
    Transcript& so_far =
        results.emplace_back(Transcript{.endpoint = had_endpoint && !segments_,
                                        .segment = open_.segment,
                                        .start = segments_ ? guess.start : open_.start,
                                        .end = guess.end,
                                        .text = open_.text,
                                        .language = open_.language});
    if (partial == Partial::kWords) {
      const size_t earlier = std::min(open_.words.size(), kMaxEarlierWords);
      so_far.words.assign(open_.words.end() - earlier, open_.words.end());
    }
    // Without segments, later partial results show the second pass's words in their place.
    for (Word& word : guess.words) word.settled = word.settled && segments_;
    AppendWords(guess, so_far);
    for (Word& word : so_far.words) word.confidence = 1;
    return results;
  }

 private:
  const bool segments_;
  const bool with_alternative_;
  Transcript open_;
  bool had_endpoint_ = false;
  std::vector<Transcript> closed_;
};

// Takes one chunk at a time through the first pass, and what that closes through the second.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(std::unique_ptr<SpeechStream> first, std::unique_ptr<SpeechStream> second,
        const StreamOptions& options)
      : first_(std::move(first)),
        second_(std::move(second)),
        sample_rate_(options.sample_rate),
        results_(options) {}

  void Push(AudioChunk chunk, SpeechStream::Callback done) {
    if (chunk.lattice) {
      std::move(done)(absl::InvalidArgumentError(kWhyNoLattices));
    } else if (chunks_.Offer(std::move(chunk), std::move(done))) {
      BeginNext();
    }
  }

  // The pass that has a chunk answers it with CANCELLED, and so does either for any later one.
  void Cancel() {
    chunks_.Cancel();
    first_->Cancel();
    second_->Cancel();
  }

 private:
  void BeginNext() {
    while (std::optional<ChunkQueue::Waiting> next = chunks_.Next()) {
      if (failure_.ok()) return Begin(std::move(next->chunk), std::move(next->done));
      std::move(next->done)(failure_);
    }
  }

  void Begin(AudioChunk chunk, SpeechStream::Callback done) {
    const bool closes = chunk.last || chunk.finalize;
    done_ = std::move(done);
    yields_ = chunk.yields;
    partial_ = closes ? Partial::kNone : chunk.partial;
    too_long_ = !closes && std::ssize(audio_) > int64_t{kMaxSecondPassSeconds} * sample_rate_;
    audio_.insert(audio_.end(), chunk.samples.begin(), chunk.samples.end());
    chunk.finalize |= too_long_;
    // A partial result also tells how much audio had no words.
    chunk.partial = std::max(chunk.partial, Partial::kText);
    first_->PushAsync(std::move(chunk), [self = shared_from_this()](SpeechStream::Results heard) {
      if (!heard.ok()) return self->Fail(heard.status());
      self->heard_ = *std::move(heard);
      self->next_ = 0;
      self->Continue();
    });
  }

  void Continue() {
    for (; next_ < heard_.size() && heard_[next_].final; ++next_) {
      Transcript& utterance = heard_[next_];
      utterance.endpoint |= too_long_;
      if (!utterance.words.empty()) return HearAgain(utterance);
      if (!utterance.endpoint) results_.Add(utterance);
    }
    Transcript& last = heard_.back();
    Transcript guess =
        last.final ? Transcript{.start = last.end, .end = last.end} : std::move(last);
    DropAudio(SamplesBefore(guess.start));
    Answer(results_.Take(partial_, std::move(guess)));
  }

  void HearAgain(const Transcript& utterance) {
    DropAudio(SamplesBefore(utterance.start));
    const int64_t count = SamplesBefore(utterance.end);
    AudioChunk chunk{
        .samples = {audio_.begin(), audio_.begin() + count}, .finalize = true, .yields = yields_};
    DropAudio(count);
    second_->PushAsync(std::move(chunk), [self = shared_from_this()](SpeechStream::Results again) {
      if (!again.ok()) return self->Fail(again.status());
      self->Replace(self->heard_[self->next_++], std::move(again->back()));
      self->Continue();
    });
  }

  void Replace(const Transcript& utterance, Transcript again) {
    // The second pass's clock lacks the audio that it was spared.
    const double shift = utterance.start - again.start;
    for (Word& word : again.words) {
      word.start = std::clamp(word.start + shift, utterance.start, utterance.end);
      word.end = std::clamp(word.end + shift, word.start, utterance.end);
    }
    again.start = utterance.start;
    again.end = utterance.end;
    again.endpoint = utterance.endpoint;
    results_.Add(again);
  }

  // Of those that are kept.
  int64_t SamplesBefore(double seconds) const {
    return std::clamp<int64_t>(std::llround(seconds * sample_rate_) - dropped_, 0,
                               std::ssize(audio_));
  }

  void DropAudio(int64_t count) {
    audio_.erase(audio_.begin(), audio_.begin() + count);
    dropped_ += count;
  }

  void Fail(const absl::Status& status) {
    failure_ = status;
    audio_.clear();
    Answer(status);
  }

  void Answer(SpeechStream::Results results) {
    heard_.clear();
    std::exchange(done_, nullptr)(std::move(results));
    BeginNext();
  }

  const std::unique_ptr<SpeechStream> first_;
  const std::unique_ptr<SpeechStream> second_;
  const int sample_rate_;
  ChunkQueue chunks_;

  // These belong to the driver of chunks_.
  std::deque<float> audio_;
  int64_t dropped_ = 0;  // the stream's samples before audio_
  ResultList results_;
  absl::Status failure_;
  // Of the chunk under way.
  SpeechStream::Callback done_;
  Partial partial_ = Partial::kNone;
  bool too_long_ = false;
  bool yields_ = false;
  std::vector<Transcript> heard_;  // by the first pass
  size_t next_ = 0;                // in heard_
};

class TwoPassStream final : public SpeechStream {
 public:
  explicit TwoPassStream(std::shared_ptr<Relay> relay) : relay_(std::move(relay)) {}
  ~TwoPassStream() override { relay_->Cancel(); }

  // Each takes a copy, because a callback may destroy this stream.
  void PushAsync(AudioChunk chunk, Callback done) override {
    std::shared_ptr(relay_)->Push(std::move(chunk), std::move(done));
  }
  void Cancel() override { std::shared_ptr(relay_)->Cancel(); }

 private:
  const std::shared_ptr<Relay> relay_;
};

class TwoPassRecognizer final : public Recognizer {
 public:
  TwoPassRecognizer(std::unique_ptr<Recognizer> first, std::unique_ptr<Recognizer> second)
      : first_(std::move(first)), second_(std::move(second)), info_(first_->info()) {
    info_.why_no_lattices = kWhyNoLattices;
    info_.languages = second_->info().languages;
    for (const std::string& note : second_->info().notes) {
      info_.notes.push_back("second pass: " + note);
    }
  }

  const RecognizerInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& given) override {
    // The second pass would not keep to the list.
    if (!given.phrases.empty()) return first_->OpenStream(given);
    StreamOptions options = given;
    if (options.sample_rate == 0) options.sample_rate = info_.sample_rate;
    PARLEY_ASSIGN_OR_RETURN(auto first,
                            first_->OpenStream({.sample_rate = options.sample_rate,
                                                .work_class = options.work_class,
                                                .segments = true,
                                                .endpoint_silence_ms = options.endpoint_silence_ms,
                                                .boost = options.boost,
                                                .keywords = options.keywords}));
    PARLEY_ASSIGN_OR_RETURN(auto second, second_->OpenStream({.sample_rate = options.sample_rate,
                                                              .work_class = options.work_class,
                                                              .alternatives = options.alternatives,
                                                              .keywords = options.keywords,
                                                              .language = options.language,
                                                              .languages = options.languages,
                                                              .translate = options.translate,
                                                              .prompt = options.prompt,
                                                              .beam_size = options.beam_size}));
    return std::make_unique<TwoPassStream>(
        std::make_shared<Relay>(std::move(first), std::move(second), options));
  }

 private:
  const std::unique_ptr<Recognizer> first_;
  const std::unique_ptr<Recognizer> second_;
  RecognizerInfo info_;
};

}  // namespace

std::unique_ptr<Recognizer> WithSecondPass(std::unique_ptr<Recognizer> first,
                                           std::unique_ptr<Recognizer> second) {
  return std::make_unique<TwoPassRecognizer>(std::move(first), std::move(second));
}

}  // namespace parley::speech
