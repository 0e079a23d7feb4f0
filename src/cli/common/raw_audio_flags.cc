#include "cli/common/raw_audio_flags.h"

#include <unistd.h>

#include "media/resampler.h"
#include "parley/audio.h"

namespace parley::cli {

FlagGroup RawAudioFlags::Group() {
  return {"Raw audio",
          {{"--sample-rate HZ", &sample_rate_, Range{media::kMinSampleRate, media::kMaxSampleRate},
            "Read raw audio at this rate. A file's own header overrides these flags"},
           {"--encoding", &encoding_, Choices{"pcm_s16le", "pcm_f32le", "mulaw", "alaw"},
            "The sample format of raw audio. Floats lie between -1 and 1", "pcm_s16le"},
           {"--channels N", &channels_, Range{1, media::kMaxChannels},
            "The interleaved channels of raw audio", PcmFormat().channels}}};
}

absl::Status RawAudioFlags::CheckUse() const {
  if (sample_rate_ || (encoding_.empty() && !channels_)) return absl::OkStatus();
  return WrongUse("--encoding and --channels describe raw audio, which also needs --sample-rate");
}

std::optional<PcmFormat> RawAudioFlags::format() const {
  if (!sample_rate_) return std::nullopt;
  PcmFormat raw = {.sample_rate = *sample_rate_};
  raw.channels = channels_.value_or(raw.channels);
  raw.encoding = ParseEncoding(encoding_).value_or(raw.encoding);
  return raw;
}

absl::Status CheckAudioIsPiped() {
  if (isatty(STDIN_FILENO) == 0) return absl::OkStatus();
  return WrongUse("standard input is a terminal; pipe audio into it, or name a file");
}

}  // namespace parley::cli
