#include "frontend/vosk/sent_audio.h"

#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/status_macros.h"
#include "media/pcm_stream.h"

namespace parley::frontend::vosk {
namespace {

// Enough for a WAV header's format, even behind a broadcast extension.
constexpr size_t kHeadBytes = 1024;

}  // namespace

void SentAudio::Add(std::string& chunk) {
  if (chunk.empty()) return;
  if (bytes_ == 0 && !chunk.starts_with("RIFF")) chunk.insert(0, half_sample_);
  head_.append(chunk, 0, kHeadBytes - head_.size());
  bytes_ += chunk.size();
  half_sample_.assign(bytes_ % 2, chunk.back());
}

absl::StatusOr<PcmFormat> SentAudio::Format(int rate) const {
  media::PcmStream stream({.encoding = PcmEncoding::kS16, .sample_rate = rate});
  std::vector<float> samples;
  PARLEY_RETURN_IF_ERROR(stream.Decode(head_, false, samples));
  const PcmFormat& format = stream.format();
  if (format.encoding == PcmEncoding::kS16 && format.channels == 1) return format;
  return Invalid("a config cannot apply within a WAV file that is not mono 16-bit; send it first");
}

double SentAudio::Restart(int rate) {
  head_.clear();
  const uint64_t samples = std::exchange(bytes_, 0) / 2;
  return static_cast<double>(samples) / rate;
}

}  // namespace parley::frontend::vosk
