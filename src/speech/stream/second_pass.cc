#include "speech/stream/second_pass.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>

#include "base/language.h"
#include "base/status_macros.h"
#include "speech/stream/driver.h"
#include "speech/stream/results.h"

namespace parley::speech {
namespace {

constexpr const char* kWhyNoLattices =
    "a model with a second pass gives no lattices, because its final words come from that pass; "
    "leave out the lattice, or load the Kaldi model alone";

// Takes one chunk at a time through the first pass, and the utterances that it closes through the
// second. It needs no task of its own: ownership goes with each request to the pass's callback.
class TwoPassStream final : public StreamDriver {
 public:
  TwoPassStream(std::unique_ptr<SpeechStream> first, std::unique_ptr<SpeechStream> second,
                const StreamOptions& options)
      : StreamDriver(options.work_class, kWhyNoLattices),
        first_(std::move(first)),
        second_(std::move(second)),
        sample_rate_(options.sample_rate),
        segments_(options.segments),
        results_(options) {}

  void Cancel() override {
    StreamDriver::Cancel();
    first_->Cancel();
    second_->Cancel();
  }

 private:
  void Schedule() override {
    if (!Run()) return;
    pass_->PushAsync(std::move(request_), [self = Share(this)](SpeechStream::Results reply) {
      self->reply_ = std::move(reply);
      self->Schedule();
    });
  }

  void Begin(AudioChunk chunk, float /*peak*/) override {
    const bool closes = chunk.last || chunk.finalize;
    yields_ = chunk.yields;
    partial_ = closes ? Partial::kNone : chunk.partial;
    too_long_ = !closes && std::ssize(audio_) > int64_t{kMaxSecondPassSeconds} * sample_rate_;
    had_endpoint_ = false;
    audio_.insert(audio_.end(), chunk.samples.begin(), chunk.samples.end());
    chunk.finalize |= too_long_;
    // A partial result also tells how much audio had no words.
    chunk.partial = std::max(chunk.partial, Partial::kText);
    request_ = std::move(chunk);
    pass_ = first_.get();
  }

  absl::StatusOr<Progress> Process(std::vector<Transcript>& results) override {
    if (!reply_) return Progress::kNeedsWork;
    PARLEY_ASSIGN_OR_RETURN(std::vector<Transcript> reply, *std::exchange(reply_, std::nullopt));
    if (pass_ == first_.get()) {
      first_results_ = std::move(reply);
      next_ = 0;
    } else {
      Replace(first_results_[next_++], std::move(reply.back()));
    }
    for (; next_ < first_results_.size() && first_results_[next_].final; ++next_) {
      Transcript& utterance = first_results_[next_];
      utterance.endpoint |= too_long_;
      if (!utterance.words.empty() || !utterance.missed.empty()) {
        RequestSecondPass(utterance);
        return Progress::kNeedsWork;
      }
      if (!utterance.endpoint) AddUtterance(utterance);
    }
    results = TakeResults(std::move(std::exchange(first_results_, {}).back()));
    return Progress::kDone;
  }

  void Release() override { audio_.clear(); }

  void RequestSecondPass(const Transcript& utterance) {
    DropAudio(KeptSamplesBefore(utterance.start));
    const int64_t count = KeptSamplesBefore(utterance.end);
    request_ = {
        .samples = {audio_.begin(), audio_.begin() + count}, .finalize = true, .yields = yields_};
    pass_ = second_.get();
    DropAudio(count);
  }

  void Replace(const Transcript& first, Transcript second) {
    // The second pass's clock lacks the audio that it was spared.
    Shift(first.start - second.start, second);
    for (Word& word : second.words) {
      word.start = std::clamp(word.start, first.start, first.end);
      word.end = std::clamp(word.end, word.start, first.end);
    }
    // ResultList writes the warning of missed speech anew.
    if (!second.missed.empty()) second.warnings.pop_back();
    for (const std::string& warning : first.warnings) {
      if (first.missed.empty() && std::ranges::count(second.warnings, warning) == 0)
        second.warnings.push_back(warning);
    }
    second.start = first.start;
    second.end = first.end;
    second.endpoint = first.endpoint;
    AddUtterance(second);
  }

  void AddUtterance(const Transcript& utterance) {
    Transcript& open = results_.open();
    Append(utterance, open);
    if (!utterance.language.empty()) open.language = utterance.language;
    if (open.warnings.empty()) open.warnings = utterance.warnings;
    if (utterance.endpoint && !segments_) {
      had_endpoint_ = true;
    } else {
      results_.Close(segments_ ? utterance.start : open.start, utterance.end, utterance.endpoint);
    }
  }

  // `draft` is the first pass's last result for the chunk.
  std::vector<Transcript> TakeResults(Transcript draft) {
    if (draft.final) draft = {.start = draft.end, .end = draft.end};
    DropAudio(KeptSamplesBefore(draft.start));
    // Without segments, later partial results show the second pass's words in their place.
    for (Word& word : draft.words) word.settled = word.settled && segments_;
    if (segments_) results_.open().start = draft.start;
    std::vector<Transcript> results = results_.Take(partial_, draft);
    if (partial_ != Partial::kNone) results.back().endpoint = had_endpoint_;
    return results;
  }

  int64_t KeptSamplesBefore(double seconds) const {
    return std::clamp<int64_t>(std::llround(seconds * sample_rate_) - dropped_, 0,
                               std::ssize(audio_));
  }

  void DropAudio(int64_t count) {
    audio_.erase(audio_.begin(), audio_.begin() + count);
    dropped_ += count;
  }

  const std::unique_ptr<SpeechStream> first_;
  const std::unique_ptr<SpeechStream> second_;
  const int sample_rate_;
  const bool segments_;

  std::deque<float> audio_;
  int64_t dropped_ = 0;  // the stream's samples before audio_
  ResultList results_;

  // The state of the current chunk.
  Partial partial_ = Partial::kNone;
  bool too_long_ = false;
  bool yields_ = false;
  bool had_endpoint_ = false;
  std::vector<Transcript> first_results_;
  size_t next_ = 0;               // in first_results_
  SpeechStream* pass_ = nullptr;  // which gets request_, and gives reply_
  AudioChunk request_;
  std::optional<SpeechStream::Results> reply_;
};

OpenedStream OpenPasses(Recognizer& first, Recognizer& second, const StreamOptions& options) {
  // The second pass would not keep to the list.
  if (!options.phrases.empty()) return first.OpenStream(options);
  StreamOptions partial{.sample_rate = options.sample_rate,
                        .work_class = options.work_class,
                        .segments = true,
                        .endpoint_silence_ms = options.endpoint_silence_ms,
                        .boost = options.boost,
                        .keywords = options.keywords};
  if (HasLanguage(first.info().languages, options.language)) partial.language = options.language;
  // The first pass must not refuse words that the second can spell.
  if (second.info().boosts) partial = WithBoostsAsKeywords(std::move(partial));
  PARLEY_ASSIGN_OR_RETURN(auto live, first.OpenStream(partial));
  StreamOptions rest = options;
  rest.segments = false;
  rest.endpoint_silence_ms.reset();
  if (!second.info().boosts) rest.boost.clear();
  PARLEY_ASSIGN_OR_RETURN(auto again, second.OpenStream(rest));
  return MakeStream(std::make_shared<TwoPassStream>(std::move(live), std::move(again), options));
}

}  // namespace

std::unique_ptr<Recognizer> WithSecondPass(std::unique_ptr<Recognizer> first,
                                           std::unique_ptr<Recognizer> second) {
  RecognizerInfo info = first->info();
  info.why_no_lattices = kWhyNoLattices;
  info.stream_bytes += second->info().stream_bytes;
  // The first pass's languages stay in front, since it finds the utterances best in those.
  if (const std::vector<std::string>& known = second->info().languages; !known.empty()) {
    std::erase_if(info.languages, [&](const std::string& tag) { return !HasLanguage(known, tag); });
    for (const std::string& code : known) {
      if (!HasLanguage(info.languages, code)) info.languages.push_back(code);
    }
  }
  for (const std::string& note : second->info().notes) info.notes.push_back("second pass: " + note);
  auto open = [first = std::move(first), second = std::move(second)](const StreamOptions& options) {
    return OpenPasses(*first, *second, options);
  };
  return MakeRecognizer(std::move(info), std::move(open));
}

}  // namespace parley::speech
