#include "parley/audio.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "media/audio_writer.h"
#include "media/encoding_check.h"
#include "media/pcm_stream.h"
#include "media/resampler.h"
#include "recordings/recording_feed.h"

namespace parley {
namespace {

using media::Resampler;

class CheckedDecoder final : public PcmDecoder {
 public:
  explicit CheckedDecoder(PcmFormat format)
      : rate_(format.sample_rate), check_(format), stream_(format) {}

  absl::StatusOr<std::vector<float>> Decode(std::string_view bytes, bool last) override {
    PARLEY_RETURN_IF_ERROR(check_.Add(bytes, last));
    std::vector<float> samples;
    PARLEY_RETURN_IF_ERROR(stream_.Decode(bytes, last, samples));
    if (stream_.format().sample_rate == rate_) return samples;
    return Invalid("the WAV header has ", stream_.format().sample_rate, " Hz and the stream ",
                   rate_, " Hz; open the stream at the header's rate");
  }

 private:
  const int rate_;
  media::EncodingCheck check_;
  media::PcmStream stream_;
};

}  // namespace

absl::StatusOr<Audio> ReadAudio(Recording recording, const ReadOptions& options, int sample_rate,
                                const std::stop_token& stop) {
  const std::string name = recording.name;
  RecordingFeed feed(std::move(recording), {.read = options});
  Audio audio;
  std::optional<Resampler> resampler;
  DecodedChunk chunk;
  while (!chunk.last) {
    if (stop.stop_requested()) return CallCancelled();
    PARLEY_ASSIGN_OR_RETURN(chunk, feed.Read());
    if (!resampler) {
      audio.sample_rate = sample_rate == 0 ? chunk.sample_rate : sample_rate;
      PARLEY_ASSIGN_OR_RETURN(resampler, Resampler::Create(chunk.sample_rate, audio.sample_rate));
    }
    resampler->Process(chunk.tracks.front(), audio.samples);
    if (audio.samples.size() > Audio::kMaxSamples) {
      return absl::OutOfRangeError(
          absl::StrCat(name, ": it has more than ", Audio::kMaxSamples,
                       " samples; transcribe it without reading it first"));
    }
  }
  resampler->Flush(audio.samples);
  audio.warnings = std::move(chunk.warnings);
  return audio;
}

absl::StatusOr<PcmEncoding> ParseEncoding(std::string_view name) {
  using enum PcmEncoding;
  for (const PcmEncoding encoding : {kS16, kF32, kMulaw, kAlaw}) {
    if (media::EncodingName(encoding) == name) return encoding;
  }
  return Invalid("the encoding is ", Quote(name), "; use pcm_s16le, pcm_f32le, mulaw or alaw");
}

std::unique_ptr<PcmDecoder> PcmDecoder::Create(PcmFormat format) {
  return std::make_unique<CheckedDecoder>(format);
}

absl::StatusOr<std::string> EncodeAudio(const Audio& audio, std::string_view format) {
  PARLEY_ASSIGN_OR_RETURN(const auto named, media::OutputFormat::Named(format));
  if (!std::ranges::all_of(audio.samples, [](float sample) { return std::isfinite(sample); })) {
    return Invalid("the audio has a sample that is not a finite number");
  }
  const int rate = media::AudioWriter::RateFor(named, audio.sample_rate);
  PARLEY_ASSIGN_OR_RETURN(Resampler resampler, Resampler::Create(audio.sample_rate, rate));
  std::vector<float> samples;
  resampler.Process(audio.samples, samples);
  resampler.Flush(samples);

  std::string file;
  size_t position = 0;
  const auto write = [&](std::string_view bytes) {
    file.replace(position, bytes.size(), bytes);
    position += bytes.size();
    return absl::OkStatus();
  };
  const auto seek = [&](int64_t offset) {
    position = offset;
    return position <= file.size();
  };
  PARLEY_ASSIGN_OR_RETURN(const auto writer, media::AudioWriter::Open(named, rate, {write, seek}));
  PARLEY_RETURN_IF_ERROR(writer->Write(samples, true));
  return file;
}

}  // namespace parley
