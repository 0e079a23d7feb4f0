#include "speech/stream/chunk_queue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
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

}  // namespace

absl::Status ChunkQueue::Cancelled() { return absl::CancelledError("the stream was cancelled"); }

absl::Status ChunkQueue::Failure(const std::exception& error) {
  return absl::InternalError(absl::StrCat("recognition failed: ", error.what()));
}

absl::Status ChunkQueue::Admit(const AudioChunk& chunk) const {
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

bool ChunkQueue::Offer(AudioChunk chunk, SpeechStream::Callback done) {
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

std::optional<ChunkQueue::Waiting> ChunkQueue::Next() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) {
    driven_ = false;
    return std::nullopt;
  }
  Waiting next = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_samples_ -= next.chunk.samples.size();
  return next;
}

void WarnOfScale(float peak, Transcript& result) {
  if (!result.final || peak == 0 || peak > 1) return;
  result.warnings.emplace_back(
      "the audio is nearly silent: on the 16-bit scale, all samples lie within -1 and 1; if they "
      "are floats in that range, multiply them by 32768");
}

}  // namespace parley::speech
