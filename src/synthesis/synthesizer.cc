#include "parley/synthesizer.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "base/worker_pool.h"
#include "media/resampler.h"
#include "synthesis/amplifier.h"
#include "synthesis/network.h"
#include "synthesis/phonemizer.h"
#include "synthesis/phrases.h"
#include "synthesis/voice_config.h"

namespace parley {
namespace synthesis {
namespace {

// A piece is shorter than most words, so that spoken_bytes tells where an interruption fell.
constexpr double kPieceSeconds = 0.15;
constexpr double kSentencePauseSeconds = 0.15;
// While other tasks wait, a stream gives up its worker after the step that passes this.
constexpr double kSliceSeconds = 0.01;
// A stream that is this far ahead of its listener counts as a file.
constexpr double kAheadSeconds = 10;

struct Voice {
  VoiceConfig config;
  std::shared_ptr<const Network> network;
  std::unique_ptr<Phonemizer> phonemizer;  // null if the voice reads letters
};

// Turns one passage after another into pieces of sound. Not thread-safe.
class Speaker {
 public:
  Speaker(const Voice& voice, const Controls& controls, media::Resampler resampler)
      : voice_(voice), controls_(controls), resampler_(std::move(resampler)) {}

  bool idle() const { return phrases_.empty(); }
  double seconds() const { return static_cast<double>(total_) / rate(); }

  // `offset` is the passage's place in the stream's text.
  void Begin(const Passage& passage, size_t offset, std::span<const std::string> phonemes) {
    std::ranges::move(MakePhrases(voice_.config, passage, phonemes), std::back_inserter(phrases_));
    offset_ = offset;
  }

  // Does a short step of work, which may give no samples.
  absl::StatusOr<Sound> Step() {
    if (!rendering_) {
      PARLEY_ASSIGN_OR_RETURN(rendering_,
                              Rendering::Start(*voice_.network, phrases_[0].ids, controls_));
      given_ = 0;
    } else if (samples_.empty()) {
      PARLEY_RETURN_IF_ERROR(rendering_->Advance(samples_));
      amplifier_.Apply(samples_);
      if (rendering_->finished() && phrases_[0].ends_sentence) {
        samples_.resize(samples_.size() +
                        std::lround(kSentencePauseSeconds * rate() / controls_.speed));
      }
    }
    return samples_.empty() ? Sound() : TakePiece(*rendering_);
  }

 private:
  int rate() const { return voice_.config.info.sample_rate; }

  Sound TakePiece(const Rendering& rendering) {
    const auto pieces = std::ceil(static_cast<double>(samples_.size()) / (kPieceSeconds * rate()));
    const auto piece = std::span(samples_).first(samples_.size() / static_cast<size_t>(pieces));
    Sound sound;
    resampler_.Process(piece, sound.samples);
    given_ += piece.size();
    total_ += piece.size();
    samples_.erase(samples_.begin(), samples_.begin() + std::ssize(piece));
    for (const Phrase::Word& word : phrases_[0].words) {
      if (rendering.EndOf(word.ids) <= given_) spoken_bytes_ = offset_ + word.bytes;
    }
    sound.spoken_bytes = spoken_bytes_;
    if (samples_.empty() && rendering.finished()) {
      resampler_.Flush(sound.samples);
      rendering_.reset();
      phrases_.pop_front();
    }
    return sound;
  }

  const Voice& voice_;
  const Controls controls_;
  Amplifier amplifier_;
  media::Resampler resampler_;
  std::deque<Phrase> phrases_;
  std::optional<Rendering> rendering_;  // of the first phrase
  std::vector<float> samples_;          // computed, and not yet given
  size_t given_ = 0;                    // of the phrase's samples
  size_t total_ = 0;
  size_t offset_ = 0;
  size_t spoken_bytes_ = 0;
};

// A stream's text and its read. At most one task works for it, and holds it.
class Reading : public std::enable_shared_from_this<Reading> {
 public:
  Reading(std::shared_ptr<const Voice> voice, Speaker speaker, WorkClass work_class)
      : voice_(std::move(voice)), speaker_(std::move(speaker)), work_class_(work_class) {}

  absl::Status Push(std::string_view text, bool last) {
    const std::scoped_lock lock(mutex_);
    PARLEY_RETURN_IF_ERROR(failure_);
    if (text_ended_) return absl::FailedPreconditionError("the text has ended; open a new stream");
    if (text.size() > SynthesisStream::kMaxTextBytes - text_.size() - partial_.size()) {
      return Blame("text", Invalid("the text has more than ", SynthesisStream::kMaxTextBytes,
                                   " bytes; speak it in parts"));
    }
    // A token may end within a character.
    const std::string bytes = absl::StrCat(partial_, text);
    std::string partial = bytes;
    std::string whole;
    MoveCharacters(partial, whole);
    if (whole + partial != bytes || (last && !partial.empty())) {
      return Blame("text", Invalid("the text is not UTF-8; convert it"));
    }
    text_ += whole;
    partial_ = std::move(partial);
    text_ended_ = last;
    Wake();
    return absl::OkStatus();
  }

  void Read(SynthesisStream::Callback done) {
    absl::Status refusal;
    {
      const std::scoped_lock lock(mutex_);
      refusal = done_ ? absl::FailedPreconditionError("another read is running") : failure_;
      if (refusal.ok()) {
        done_ = std::move(done);
        return Wake();
      }
    }
    std::move(done)(std::move(refusal));
  }

  void Cancel() {
    const std::scoped_lock lock(mutex_);
    failure_.Update(CallCancelled());
    if (!done_) return;
    WorkerPool::Shared().Post(work_class_, [done = std::exchange(done_, nullptr)]() mutable {
      std::move(done)(CallCancelled());
    });
  }

 private:
  // Needs mutex_.
  void Wake() {
    if (done_ && !std::exchange(working_, true)) Post(shared_from_this(), std::nullopt);
  }

  // Takes over the reference, since the phonemizer's thread must not drop the voice's last.
  static void Post(std::shared_ptr<Reading> self, std::optional<Phonemizer::Phonemes> phonemes) {
    const bool ahead = self->speaker_.seconds() > self->age_.seconds() + kAheadSeconds;
    const WorkClass work_class = ahead ? WorkClass::kFiles : self->work_class_;
    WorkerPool::Shared().Post(work_class, [self = std::move(self), phonemes = std::move(phonemes)] {
      if (std::optional<absl::StatusOr<Sound>> result = self->Work(phonemes)) {
        self->Answer(*std::move(result));
      }
    });
  }

  // Gives the read's answer, or nothing if the work goes on later.
  std::optional<absl::StatusOr<Sound>> Work(
      const std::optional<Phonemizer::Phonemes>& phonemes) try {
    if (phonemes) {
      if (!phonemes->ok()) return phonemes->status();
      speaker_.Begin(passage_, taken_ - passage_.text.size(), **phonemes);
    }
    for (const Stopwatch slice;
         slice.seconds() < kSliceSeconds || WorkerPool::Shared().spare() >= 0;) {
      std::unique_lock lock(mutex_);
      if (!failure_.ok()) return std::nullopt;
      if (speaker_.idle()) return NextPassage();
      lock.unlock();
      absl::StatusOr<Sound> sound = speaker_.Step();
      if (!sound.ok() || !sound->samples.empty()) return sound;
    }
    Post(shared_from_this(), std::nullopt);
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }

  // Needs mutex_. Gives the last piece, if no text is left or to come.
  std::optional<Sound> NextPassage() {
    passage_ = Passage::Take(std::string_view(text_).substr(taken_), text_ended_);
    taken_ += passage_.text.size();
    if (passage_.clauses.empty()) {
      if (text_ended_) return Sound{.spoken_bytes = taken_, .last = true};
      working_ = false;
    } else if (voice_->phonemizer == nullptr) {
      Post(shared_from_this(), passage_.Lines());
    } else {
      voice_->phonemizer->Submit(
          passage_.Lines(), [self = shared_from_this()](Phonemizer::Phonemes phonemes) mutable {
            Post(std::move(self), std::move(phonemes));
          });
    }
    return std::nullopt;
  }

  void Answer(absl::StatusOr<Sound> result) {
    SynthesisStream::Callback done;
    {
      const std::scoped_lock lock(mutex_);
      failure_.Update(result.status());
      working_ = false;
      done = std::exchange(done_, nullptr);
    }
    if (done) std::move(done)(std::move(result));
  }

  const std::shared_ptr<const Voice> voice_;
  // These three belong to the task that works.
  Speaker speaker_;
  Passage passage_;
  size_t taken_ = 0;  // of the text
  const WorkClass work_class_;
  const Stopwatch age_;

  std::mutex mutex_;  // guards what follows
  std::string text_;
  std::string partial_;  // an unfinished character
  bool text_ended_ = false;
  SynthesisStream::Callback done_;
  bool working_ = false;
  absl::Status failure_;
};

class Stream final : public SynthesisStream {
 public:
  explicit Stream(std::shared_ptr<Reading> reading) : reading_(std::move(reading)) {}
  ~Stream() override { reading_->Cancel(); }

  absl::Status Push(std::string_view text, bool last) override {
    return reading_->Push(text, last);
  }
  void ReadAsync(Callback done) override { reading_->Read(std::move(done)); }
  void Cancel() override { reading_->Cancel(); }

 private:
  const std::shared_ptr<Reading> reading_;
};

class Piper final : public Synthesizer {
 public:
  explicit Piper(std::shared_ptr<const Voice> voice) : voice_(std::move(voice)) {}

  const SynthesizerInfo& info() const override { return voice_->config.info; }

  absl::StatusOr<std::unique_ptr<SynthesisStream>> OpenStream(
      const SynthesisOptions& options) override {
    const float speed = options.speed;
    if (std::isnan(speed) || speed < options.kMinSpeed || speed > options.kMaxSpeed) {
      return Blame("speed", Invalid("the speed is ", speed, "; use ", options.kMinSpeed, " to ",
                                    options.kMaxSpeed));
    }
    const VoiceConfig& config = voice_->config;
    Controls controls{config.noise_scale, config.length_scale, config.noise_w, 0, speed};
    PARLEY_ASSIGN_OR_RETURN(controls.speaker, config.SpeakerId(options.speaker));
    const int rate = info().sample_rate;
    auto resampler =
        media::Resampler::Create(rate, options.sample_rate == 0 ? rate : options.sample_rate);
    PARLEY_RETURN_IF_ERROR(Blame("sample_rate", resampler.status()));
    return std::make_unique<Stream>(std::make_shared<Reading>(
        voice_, Speaker(*voice_, controls, *std::move(resampler)), options.work_class));
  }

 private:
  const std::shared_ptr<const Voice> voice_;
};

// Finds the faults that would fail every stream, and spares the first one a cold start.
absl::Status Rehearse(const Voice& voice) {
  const Passage passage = Passage::Take("1 a.", /*last=*/true);
  std::vector<std::string> phonemes = passage.Lines();
  if (voice.phonemizer != nullptr) {
    std::promise<Phonemizer::Phonemes> promise;
    auto answer = promise.get_future();
    voice.phonemizer->Submit(phonemes, [promise = std::move(promise)](auto result) mutable {
      promise.set_value(std::move(result));
    });
    PARLEY_ASSIGN_OR_RETURN(phonemes, answer.get());
  }
  for (const Phrase& phrase : MakePhrases(voice.config, passage, phonemes)) {
    PARLEY_ASSIGN_OR_RETURN(Rendering rendering, Rendering::Start(*voice.network, phrase.ids, {}));
    for (std::vector<float> samples; samples.empty();) {
      PARLEY_RETURN_IF_ERROR(rendering.Advance(samples));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Synthesizer>> Load(const std::filesystem::path& path) {
  const std::vector<std::filesystem::path> files = FindVoices(path);
  if (files.size() > 1) return Invalid(path.string(), " has several voices; name one .onnx file");
  if (files.empty()) {
    return absl::NotFoundError(
        absl::StrCat(path.string(),
                     " is no Piper voice; name a file NAME.onnx that lies beside NAME.onnx.json"));
  }
  auto voice = std::make_shared<Voice>();
  PARLEY_ASSIGN_OR_RETURN(voice->config, VoiceConfig::Read(files[0]));
  if (const std::string& language = voice->config.espeak_voice; !language.empty()) {
    voice->phonemizer = std::make_unique<Phonemizer>(language);
  }
  PARLEY_ASSIGN_OR_RETURN(voice->network, LoadNetwork(files[0]));
  PARLEY_RETURN_IF_ERROR(Rehearse(*voice));
  return std::make_unique<Piper>(std::move(voice));
}

}  // namespace
}  // namespace synthesis

absl::StatusOr<std::unique_ptr<Synthesizer>> Synthesizer::Load(const std::filesystem::path& voice,
                                                               const SynthesizerOptions&) {
  return synthesis::Load(voice);
}

}  // namespace parley
