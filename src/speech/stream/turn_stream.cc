#include "speech/stream/turn_stream.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <utility>

#include "base/status_macros.h"
#include "media/pcm.h"
#include "speech/stream/results.h"
#include "speech/stream/vad_feed.h"
#include "speech/stream/words.h"
#include "speech/vad/cutter.h"

namespace parley::speech {
namespace {

constexpr const char* kWhyTurnsLackLattices =
    "a stream of turns gives no lattices; leave out the lattice";
constexpr int kOnsetFrames = 2;
constexpr int kPauseFrames = 3;
// Each pause costs the whole utterance again, so a long one is cut.
constexpr int kMaxFrames = ToFrames(15);
// Less speech than this may not tell its language.
constexpr int kShortFrames = ToFrames(1);

// The part of a clip that is transcribed, which more silence does not change.
struct Spoken {
  explicit Spoken(const Clip& clip) {
    const std::vector<Frames> speech = FindSpeech(clip.probabilities);
    if (speech.empty()) return;
    const int end = speech.back().end + kPauseFrames;
    samples = std::min(clip.samples.size(), size_t{kFrameSamples} * end);
    paused = end <= std::ssize(clip.probabilities);
    is_short = CountFrames(speech) < kShortFrames;
  }

  size_t samples = 0;  // 0 if there is no speech
  bool paused = false;
  bool is_short = false;
};

// A stream of the family, which hears one clip. Dropping it cancels its work.
struct Pass {
  struct Reply {
    SpeechStream::Results results;
    std::atomic<bool> done = false;  // publishes `results`
  };

  std::unique_ptr<SpeechStream> stream;
  int64_t first_sample = 0;
  size_t samples = 0;            // that it has been given
  std::shared_ptr<Reply> reply;  // to the last of those
};

CutRules CutRulesOf(const StreamOptions& options) {
  const int silence_ms = options.endpoint_silence_ms.value_or(StreamOptions::kTurnSilenceMs);
  return {.max_frames = kMaxFrames,
          .max_pause_frames = kMaxFrames,
          .endpoint_frames = std::max(ToFrames(silence_ms / 1000.0), kPauseFrames),
          .cut_at_endpoints = true};
}

StreamOptions OptionsOfPasses(StreamOptions options) {
  options.sample_rate = kVadSampleRate;
  options.turns = options.segments = false;
  options.endpoint_silence_ms.reset();
  return options;
}

class TurnStream final : public StreamDriver {
 public:
  TurnStream(TurnStreamParts parts, const StreamOptions& options, AudioFeed feed)
      : StreamDriver(options.work_class, kWhyTurnsLackLattices),
        parts_(std::move(parts)),
        options_(OptionsOfPasses(options)),
        feed_(std::move(feed)),
        vad_(parts_.vad),
        cutter_(CutRulesOf(options)) {}

  void Cancel() override {
    StreamDriver::Cancel();
    Wake();
  }

 private:
  struct Closed {
    Clip clip;
    bool flushed = false;
  };

  void Schedule() override {
    parts_.executor.Post(work_class(), [self = Share(this)] {
      if (self->Run()) self->Schedule();
    });
  }

  void Begin(AudioChunk chunk, float peak) override {
    const double before = feed_.seconds();
    yields_ = chunk.yields;
    feed_.Begin(std::move(chunk), peak);
    const std::chrono::duration<double> length(feed_.seconds() - before);
    next_chunk_due_ = parts_.clock.Now() + std::chrono::round<Clock::Duration>(length);
  }

  absl::StatusOr<Progress> Process(std::vector<Transcript>& results) override {
    if (vad_.busy()) {
      if (!vad_.done()) return Progress::kBlocked;
      PARLEY_RETURN_IF_ERROR(vad_.Take(std::bind_front(&TurnStream::Cut, this)));
      if (feed_.flushed()) closed_.push_back({cutter_.Flush(), true});
    }
    for (; !closed_.empty(); closed_.pop_front()) {
      PARLEY_ASSIGN_OR_RETURN(const bool closed, Close(closed_.front()));
      if (!closed) return Progress::kBlocked;
    }
    if (feed_.has_more()) {
      vad_.Detect(feed_, work_class(), [self = Share(this)] { self->Wake(); });
      return Progress::kBlocked;
    }
    if (feed_.partial() != Partial::kNone) {
      PARLEY_ASSIGN_OR_RETURN(const bool followed, FollowOpenClip());
      if (!followed) return Progress::kBlocked;
    }
    StopWaiting();
    results = std::exchange(results_, {});
    feed_.End(results);
    return Progress::kDone;
  }

  void Release() override {
    StopWaiting();
    live_.reset();
    whole_.reset();
    closed_.clear();
    feed_.End({});
  }

  // Frame by frame, since a clip that was cut for its length claims an endpoint too.
  void Cut(std::span<const float> samples, std::span<const float> probabilities) {
    for (const float& probability : probabilities) {
      const size_t count = std::min<size_t>(samples.size(), kFrameSamples);
      for (Clip& clip : cutter_.Add(samples.first(count), {&probability, 1})) {
        clip.endpoint = false;
        closed_.push_back({std::move(clip)});
      }
      if (cutter_.TakeEndpoint()) closed_.back().clip.endpoint = true;
      samples = samples.subspan(count);
      loud_frames_ = probability >= kSpeechOnset ? loud_frames_ + 1 : 0;
    }
  }

  // False until the clip's words have come.
  absl::StatusOr<bool> Close(const Closed& closed) {
    const Clip& clip = closed.clip;
    const Spoken spoken(clip);
    if (spoken.samples == 0 && !clip.endpoint && !closed.flushed) return true;
    Transcript result;
    if (spoken.samples > 0) {
      live_.reset();
      PARLEY_RETURN_IF_ERROR(TranscribeWhole(clip, spoken));
      if (!whole_->reply->done) return false;
      PARLEY_ASSIGN_OR_RETURN(result, ResultOf(*whole_));
      if (!spoken.is_short && !result.language.empty()) language_ = result.language;
    }
    result.final = true;
    result.endpoint = clip.endpoint;
    Report(std::move(result), clip.start(), clip.end());
    ++segment_;
    return true;
  }

  // Adds the partial result. False until that has come.
  absl::StatusOr<bool> FollowOpenClip() {
    const Clip& clip = cutter_.open_clip();
    const Spoken spoken(clip);
    if (live_ && live_->first_sample != clip.first_sample) live_.reset();
    Activity activity = Activity::kSpeech;
    if (spoken.paused) {
      PARLEY_RETURN_IF_ERROR(TranscribeWhole(clip, spoken));
      if (whole_->reply->done) activity = Activity::kPause;
      if (activity != Activity::kPause && WaitUntilNextChunk()) return false;
    } else if (spoken.samples > 0) {
      whole_.reset();
      if (!live_) PARLEY_RETURN_IF_ERROR(Open(live_, clip, options_));
      Push(*live_, clip, spoken, {.partial = feed_.partial()});
      if (!live_->reply->done) return false;
    } else {
      whole_.reset();
      activity = loud_frames_ >= kOnsetFrames ? Activity::kOnset : Activity::kSilence;
    }

    Transcript words;
    if (const auto& pass = activity == Activity::kPause ? whole_ : live_) {
      PARLEY_ASSIGN_OR_RETURN(words, ResultOf(*pass));
    }
    Transcript partial{.text = std::move(words.text),
                       .language = std::move(words.language),
                       .activity = activity,
                       .silence = cutter_.SecondsSinceSpeech()};
    if (feed_.partial() == Partial::kWords) partial.words = std::move(words.words);
    for (Word& word : partial.words) word.settled = false;
    Report(std::move(partial), clip.start(), feed_.seconds());
    return true;
  }

  // A result can leave only with a chunk, so the chunk waits for it while that delays no other.
  bool WaitUntilNextChunk() {
    if (parts_.clock.Now() >= next_chunk_due_) return false;
    if (timer_) return true;
    timer_ = parts_.clock.RunAt(next_chunk_due_, [weak = std::weak_ptr(Share(this))] {
      if (const auto self = weak.lock()) self->Wake();
    });
    return true;
  }

  void StopWaiting() {
    if (timer_) parts_.clock.Cancel(*std::exchange(timer_, std::nullopt));
  }

  absl::Status TranscribeWhole(const Clip& clip, const Spoken& spoken) {
    if (whole_ && whole_->first_sample == clip.first_sample && whole_->samples == spoken.samples) {
      return absl::OkStatus();
    }
    StreamOptions options = options_;
    if (spoken.is_short && options.language.empty()) options.language = language_;
    PARLEY_RETURN_IF_ERROR(Open(whole_, clip, options));
    Push(*whole_, clip, spoken, {.last = true});
    return absl::OkStatus();
  }

  absl::Status Open(std::optional<Pass>& pass, const Clip& clip, const StreamOptions& options) {
    PARLEY_ASSIGN_OR_RETURN(auto stream, parts_.open(options));
    pass = Pass{.stream = std::move(stream), .first_sample = clip.first_sample};
    return absl::OkStatus();
  }

  // Gives the pass the samples that it lacks.
  void Push(Pass& pass, const Clip& clip, const Spoken& spoken, AudioChunk chunk) {
    if (pass.samples >= spoken.samples) return;
    for (; pass.samples < spoken.samples; ++pass.samples) {
      chunk.samples.push_back(clip.samples[pass.samples] * media::kFullScale);
    }
    chunk.yields = yields_;
    pass.reply = std::make_shared<Pass::Reply>();
    pass.stream->PushAsync(std::move(chunk),
                           [self = Share(this), reply = pass.reply](SpeechStream::Results results) {
                             reply->results = std::move(results);
                             reply->done = true;
                             self->Wake();
                           });
  }

  static absl::StatusOr<Transcript> ResultOf(const Pass& pass) {
    PARLEY_RETURN_IF_ERROR(pass.reply->results.status());
    Transcript result = pass.reply->results->back();
    Shift(static_cast<double>(pass.first_sample) / kVadSampleRate, result);
    return result;
  }

  void Report(Transcript result, double start, double end) {
    result.segment = segment_;
    result.end = std::min(end, feed_.seconds());  // resampling may round the length up
    result.start = std::min(start, result.end);
    EndBy(result.words, result.end);
    results_.push_back(std::move(result));
  }

  const TurnStreamParts parts_;
  const StreamOptions options_;

  AudioFeed feed_;
  VadFeed vad_;
  Cutter cutter_;
  int loud_frames_ = 0;  // at the end of the audio
  std::deque<Closed> closed_;
  std::optional<Pass> live_;   // for the partial results of the open clip
  std::optional<Pass> whole_;  // for the final result of a clip
  std::string language_;       // of the last utterance that was long enough to tell
  int segment_ = 0;

  // The state of the current chunk.
  bool yields_ = false;
  Clock::Time next_chunk_due_;
  std::optional<Clock::Timer> timer_;
  std::vector<Transcript> results_;
};

}  // namespace

OpenedStream OpenTurnStream(TurnStreamParts parts, const StreamOptions& options) {
  // So that a fault in the options shows now, and not at the first word.
  PARLEY_RETURN_IF_ERROR(parts.open(OptionsOfPasses(options)).status());
  PARLEY_ASSIGN_OR_RETURN(auto feed, AudioFeed::Create(options.sample_rate, kVadSampleRate));
  return MakeStream(std::make_shared<TurnStream>(std::move(parts), options, std::move(feed)));
}

}  // namespace parley::speech
