#include "cli/common/raw_audio_flags.h"

#include "media/decoder.h"
#include "media/resampler.h"

namespace parley::cli {

void RawAudioFlags::AddTo(std::vector<Flag>& flags) {
  flags.push_back({.name = "--encoding",
                   .help = "Of raw audio (default: pcm_s16le)",
                   .value = &encoding_,
                   .choices = {"pcm_s16le", "pcm_f32le", "mulaw", "alaw"}});
  flags.push_back({.name = "--sample-rate",
                   .help = "Read raw audio, without a header, at this rate",
                   .value = &sample_rate_,
                   .value_name = "HZ",
                   .range = {{media::kMinSampleRate, media::kMaxSampleRate}}});
  flags.push_back({.name = "--channels",
                   .help = "Of raw audio (default: 1)",
                   .value = &channels_,
                   .value_name = "N",
                   .range = {{1, media::kMaxChannels}}});
}

absl::Status RawAudioFlags::CheckUse() const {
  if (sample_rate_ || (encoding_.empty() && !channels_)) return absl::OkStatus();
  return WrongUse("--encoding and --channels describe raw audio, which also needs --sample-rate");
}

std::optional<media::PcmFormat> RawAudioFlags::format() const {
  if (!sample_rate_) return std::nullopt;
  media::PcmFormat raw = {.sample_rate = *sample_rate_, .channels = channels_.value_or(1)};
  if (encoding_ == "pcm_f32le") raw.encoding = media::PcmEncoding::kF32;
  if (encoding_ == "mulaw") raw.encoding = media::PcmEncoding::kMulaw;
  if (encoding_ == "alaw") raw.encoding = media::PcmEncoding::kAlaw;
  return raw;
}

}  // namespace parley::cli
