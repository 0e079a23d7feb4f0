#include "media/resampler.h"

#include <soxr.h>

#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/errors.h"

namespace parley::media {
namespace {

// soxr builds process-wide tables when a converter is made, without a lock of its own.
std::mutex creation_mutex;

}  // namespace

void Resampler::Deleter::operator()(soxr* state) const { soxr_delete(state); }

absl::StatusOr<Resampler> Resampler::Create(int from_rate, int to_rate) {
  for (const int rate : {from_rate, to_rate}) {
    if (rate < kMinSampleRate || rate > kMaxSampleRate) {
      return Invalid("the sample rate is ", rate, " Hz; use ", kMinSampleRate, " to ",
                     kMaxSampleRate);
    }
  }
  Resampler resampler(from_rate, to_rate);
  if (from_rate == to_rate) return resampler;

  soxr_quality_spec_t quality = soxr_quality_spec(SOXR_MQ, 0);
  quality.passband_end = 0.95;  // mel filters reach to 95% of the band
  soxr_runtime_spec_t runtime = soxr_runtime_spec(1);
  runtime.log2_min_dft_size = 8;  // short blocks keep the delay of a live stream short
  runtime.log2_large_dft_size = 8;
  soxr_error_t error = nullptr;
  const std::scoped_lock lock(creation_mutex);
  resampler.state_.reset(soxr_create(from_rate, to_rate, 1, &error, nullptr, &quality, &runtime));
  if (error != nullptr) {
    return absl::InternalError(
        absl::StrCat("cannot resample from ", from_rate, " to ", to_rate, " Hz: ", error));
  }
  return resampler;
}

void Resampler::Process(std::span<const float> input, std::vector<float>& output) {
  if (state_ == nullptr) {
    output.insert(output.end(), input.begin(), input.end());
  } else if (!input.empty()) {
    consumed_ += static_cast<int64_t>(input.size());
    Convert(input.data(), input.size(), output);
  }
}

void Resampler::Flush(std::vector<float>& output) {
  if (state_ == nullptr) return;
  Convert(nullptr, 0, output);
  // Rounding must not add up over many flushes.
  for (; produced_ < consumed_ * to_rate_ / from_rate_; ++produced_) output.push_back(0);
  const std::scoped_lock lock(creation_mutex);
  soxr_clear(state_.get());
}

void Resampler::Convert(const float* input, size_t count, std::vector<float>& output) {
  const auto owed = static_cast<size_t>(consumed_ * to_rate_ / from_rate_ - produced_);
  const size_t before = output.size();
  output.resize(before + owed + 1);
  size_t made = 0;
  soxr_process(state_.get(), input, count, nullptr, &output[before], owed, &made);
  output.resize(before + made);
  produced_ += static_cast<int64_t>(made);
}

}  // namespace parley::media
