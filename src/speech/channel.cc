#include "speech/channel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"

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

}  // namespace

absl::Status Channel::Admit(const AudioChunk& chunk) const {
  if (cancelled_) return Cancelled();
  if (ended_) {
    return absl::FailedPreconditionError("the stream has had its last chunk; open a new one");
  }
  if (waiting_.size() >= SpeechStream::kMaxWaitingChunks ||
      waiting_samples_ + chunk.samples.size() > SpeechStream::kMaxWaitingSamples) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a stream holds at most ", SpeechStream::kMaxWaitingChunks, " chunks and ",
        SpeechStream::kMaxWaitingSamples, " samples; send smaller chunks, and wait for results"));
  }
  return absl::OkStatus();
}

bool Channel::Offer(AudioChunk chunk, SpeechStream::Callback done) {
  const float peak = Peak(chunk.samples);
  absl::Status refusal;
  if (peak <= kMaxSample) {
    const std::scoped_lock lock(mutex_);
    refusal = Admit(chunk);
    if (refusal.ok()) {
      ended_ = chunk.last;
      waiting_samples_ += chunk.samples.size();
      waiting_.push_back({std::move(chunk), peak, std::move(done)});
      return !std::exchange(driven_, true);
    }
  } else {
    refusal =
        absl::InvalidArgumentError(absl::StrCat("the audio has a sample that is ",
                                                std::isnan(peak)   ? "NaN"
                                                : std::isinf(peak) ? "infinite"
                                                                   : "huge",
                                                "; send finite samples from -32768 to 32767"));
  }
  std::move(done)(refusal);
  return false;
}

bool Channel::BeginNext() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) {
    const std::unique_ptr<StreamPipeline> spent = ended_ ? std::move(pipeline_) : nullptr;
    driven_ = false;
    lock.unlock();
    return false;
  }
  Waiting next = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_samples_ -= next.chunk.samples.size();
  lock.unlock();
  done_ = std::move(next.done);
  if (failure_.ok()) pipeline_->Begin(std::move(next.chunk), next.peak);
  return true;
}

void Channel::Fail(absl::Status status) {
  failure_.Update(std::move(status));
  pipeline_.reset();
}

StreamPipeline::Need Channel::Advance() {
  using Need = StreamPipeline::Need;
  while (done_ != nullptr || BeginNext()) {
    if (cancelled_) Fail(Cancelled());
    std::vector<Transcript> results;
    try {
      if (failure_.ok()) {
        if (const Need need = pipeline_->Next(); need != Need::kNothing) return need;
        results = pipeline_->TakeResults();
      }
    } catch (const std::exception& error) {
      Fail(Failure(error));
    }
    std::exchange(done_,
                  nullptr)(failure_.ok() ? SpeechStream::Results(std::move(results)) : failure_);
  }
  return Need::kNothing;
}

absl::Status Channel::Failure(const std::exception& error) {
  return absl::InternalError(absl::StrCat("recognition failed: ", error.what()));
}

}  // namespace parley::speech
