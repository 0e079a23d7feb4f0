#include "speech/stream/driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "base/worker_pool.h"
#include "speech/stream/turn_stream.h"

namespace parley::speech {
namespace {

// Room for 32-bit samples that were not scaled down. Far more would overflow the power spectrum.
constexpr float kMaxSample = 1e10F;

// The largest magnitude. Ordering by bits needs no branch, and puts infinity and NaN on top.
float Peak(std::span<const float> samples) {
  constexpr size_t kBlock = 16;
  std::array<int32_t, kBlock> peaks{};
  const auto raise = [&](size_t lane, float sample) {
    peaks[lane] = std::max(peaks[lane], std::bit_cast<int32_t>(sample) & INT32_MAX);
  };
  for (; samples.size() >= kBlock; samples = samples.subspan(kBlock)) {
    for (size_t lane = 0; lane < kBlock; ++lane) raise(lane, samples[lane]);
  }
  for (const float sample : samples) raise(0, sample);
  return std::bit_cast<float>(std::ranges::max(peaks));
}

absl::Status Cancelled() { return absl::CancelledError("the stream was cancelled"); }

absl::Status CheckRanges(const StreamOptions& options) {
  const std::string keywords = absl::StrJoin(options.keywords, " ");
  if (keywords.size() > StreamOptions::kMaxKeywordBytes || !IsUtf8(keywords)) {
    return Blame("keywords", Invalid("'keywords' must be UTF-8 text of at most ",
                                     StreamOptions::kMaxKeywordBytes, " bytes"));
  }
  for (const auto& [phrase, weight] : options.boost) {
    if (std::abs(weight) <= StreamOptions::kMaxBoost) continue;
    return Invalid("'boost' has a weight of ", weight, "; use ", -StreamOptions::kMaxBoost, " to ",
                   StreamOptions::kMaxBoost);
  }
  PARLEY_RETURN_IF_ERROR(
      CheckRange("'alternatives'", options.alternatives, 0, StreamOptions::kMaxAlternatives));
  PARLEY_RETURN_IF_ERROR(
      CheckRange("'beam_size'", options.beam_size, 0, StreamOptions::kMaxBeamSize));
  return CheckRange("'endpoint_silence_ms'", options.endpoint_silence_ms.value_or(1), 1,
                    StreamOptions::kMaxEndpointSilenceMs);
}

class StreamHandle final : public SpeechStream {
 public:
  explicit StreamHandle(std::shared_ptr<StreamDriver> driver) : driver_(std::move(driver)) {}
  ~StreamHandle() override { driver_->Cancel(); }

  // Each takes a copy of the pointer, because a callback may destroy this handle meanwhile.
  void PushAsync(AudioChunk chunk, Callback done) override {
    std::shared_ptr(driver_)->Push(std::move(chunk), std::move(done));
  }
  void Cancel() override { std::shared_ptr(driver_)->Cancel(); }

 private:
  const std::shared_ptr<StreamDriver> driver_;
};

}  // namespace

absl::Status RecognitionFailure(const std::exception& error) {
  return absl::InternalError(absl::StrCat("recognition failed: ", error.what()));
}

StreamOptions WithBoostsAsKeywords(StreamOptions options) {
  size_t bytes = absl::StrJoin(options.keywords, " ").size();
  for (const auto& [phrase, weight] : std::exchange(options.boost, {})) {
    if (weight <= 0 || !IsUtf8(phrase)) continue;
    bytes += phrase.size() + 1;
    if (bytes <= StreamOptions::kMaxKeywordBytes) options.keywords.push_back(phrase);
  }
  return options;
}

absl::Status StreamDriver::Admit(const AudioChunk& chunk, float peak) const {
  if (chunk.lattice && !why_no_lattices_.empty()) {
    return absl::InvalidArgumentError(why_no_lattices_);
  }
  if (std::isnan(peak) || peak > kMaxSample) {
    const char* kind = std::isnan(peak) ? "NaN" : std::isinf(peak) ? "infinite" : "huge";
    return Invalid("the audio has a sample that is ", kind,
                   "; send finite samples from -32768 to 32767");
  }
  if (cancelled_) return Cancelled();
  if (ended_) {
    return absl::FailedPreconditionError("the stream has had its last chunk; open a new one");
  }
  if (queue_.size() >= SpeechStream::kMaxWaitingChunks ||
      queued_samples_ + chunk.samples.size() > SpeechStream::kMaxWaitingSamples) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a stream holds at most ", SpeechStream::kMaxWaitingChunks, " chunks and ",
        SpeechStream::kMaxWaitingSamples, " samples; send smaller chunks, and wait for results"));
  }
  return absl::OkStatus();
}

void StreamDriver::Push(AudioChunk chunk, SpeechStream::Callback done) {
  const float peak = Peak(chunk.samples);
  std::unique_lock lock(mutex_);
  if (const absl::Status refusal = Admit(chunk, peak); !refusal.ok()) {
    lock.unlock();
    std::move(done)(refusal);
    return;
  }
  yields_ = chunk.yields;
  ended_ = chunk.last;
  queued_samples_ += chunk.samples.size();
  queue_.push_back({std::move(chunk), peak, std::move(done)});
  WakeAndUnlock(std::move(lock));
}

// Tells the owner to look again or, if there is none, begins an ownership.
void StreamDriver::WakeAndUnlock(std::unique_lock<std::mutex> lock) {
  woken_ = std::exchange(owned_, true);
  if (woken_) return;
  lock.unlock();
  Schedule();
}

std::optional<StreamDriver::Queued> StreamDriver::Pop() {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  Queued next = std::move(queue_.front());
  queue_.pop_front();
  queued_samples_ -= next.chunk.samples.size();
  return next;
}

void StreamDriver::Fail(const absl::Status& error) {
  failure_.Update(error);
  Release();
}

absl::StatusOr<StreamDriver::Progress> StreamDriver::Advance(std::vector<Transcript>& results) try {
  std::optional<Queued> next = done_ == nullptr ? Pop() : std::nullopt;
  if (next) {
    done_ = std::move(next->done);
    last_ = next->chunk.last;
  }
  PARLEY_RETURN_IF_ERROR(failure_);
  if (cancelled_) return Cancelled();
  if (next) Begin(std::move(next->chunk), next->peak);
  PARLEY_RETURN_IF_ERROR(Poll());
  if (done_ == nullptr) return Progress::kBlocked;
  return Process(results);
} catch (const std::exception& error) {
  return RecognitionFailure(error);
}

bool StreamDriver::Run() {
  while (true) {
    SpeechStream::Results answer = std::vector<Transcript>();
    const absl::StatusOr<Progress> progress = Advance(*answer);
    if (progress.ok() && *progress == Progress::kNeedsWork) return true;
    if (!progress.ok()) Fail(progress.status());
    if (done_ != nullptr && progress.value_or(Progress::kDone) == Progress::kDone) {
      if (!progress.ok()) answer = failure_;
      std::exchange(done_, nullptr)(std::move(answer));
      if (last_) Release();
      continue;
    }
    const std::scoped_lock lock(mutex_);
    owned_ = std::exchange(woken_, false);  // lets go, unless woken meanwhile
    if (!owned_) return false;
  }
}

std::unique_ptr<SpeechStream> MakeStream(std::shared_ptr<StreamDriver> driver) {
  return std::make_unique<StreamHandle>(std::move(driver));
}

OpenedStream DrivenRecognizer::OpenStream(const StreamOptions& given) {
  PARLEY_RETURN_IF_ERROR(CheckRanges(given));
  StreamOptions options = given;
  if (options.sample_rate == 0) options.sample_rate = info_.sample_rate;
  if (!options.turns || !options.segments) return (*open_)(options);
  static const auto vad = std::make_shared<VadQueue>(WorkerPool::Shared(), DetectSpeech);
  const auto open = [shared = open_](const StreamOptions& each) { return (*shared)(each); };
  return OpenTurnStream({open, vad, WorkerPool::Shared(), Clock::System()}, options);
}

std::unique_ptr<Recognizer> MakeRecognizer(RecognizerInfo info, StreamOpener open) {
  return std::make_unique<DrivenRecognizer>(std::move(info), std::move(open));
}

}  // namespace parley::speech
