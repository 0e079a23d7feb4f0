#include "media/audio_reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "media/probe.h"
#include "media/resampler.h"

namespace parley::media {
namespace {

// Some programs store 32-bit integers as floats. Anything greater is not audio.
constexpr float kLargestSample = 4.3e9F;

absl::Status Named(std::string_view name, const absl::Status& status) {
  return {status.code(), absl::StrCat(name, ": ", status.message())};
}

}  // namespace

absl::Status CheckFormat(AudioFormat format) {
  if (format.sample_rate < kMinSampleRate || format.sample_rate > kMaxSampleRate) {
    return absl::InvalidArgumentError(
        absl::StrFormat("its sample rate is %d Hz, outside the limits of %d to %d",
                        format.sample_rate, kMinSampleRate, kMaxSampleRate));
  }
  if (format.channels < 1 || format.channels > kMaxChannels) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it has %d channels, outside the limits of 1 to %d", format.channels, kMaxChannels));
  }
  return absl::OkStatus();
}

absl::StatusOr<AudioReader> AudioReader::OpenFile(const std::filesystem::path& path,
                                                  std::optional<PcmFormat> raw) {
  return Open(ByteSource::Open(path), path.string(), raw);
}

absl::StatusOr<AudioReader> AudioReader::OpenDescriptor(int fd, std::string name,
                                                        std::optional<PcmFormat> raw) {
  return Open(ByteSource::FromDescriptor(fd), std::move(name), raw);
}

absl::StatusOr<AudioReader> AudioReader::OpenBytes(std::string bytes, std::string name) {
  return Open(ByteSource::FromBytes(std::move(bytes)), std::move(name));
}

absl::StatusOr<AudioReader> AudioReader::Open(absl::StatusOr<std::unique_ptr<ByteSource>> source,
                                              std::string name, std::optional<PcmFormat> raw) {
  if (!source.ok()) return Named(name, source.status());
  AudioReader reader;
  reader.name_ = std::move(name);
  reader.source_ = *std::move(source);
  const absl::Status opened = reader.OpenDecoder(raw);
  // A failure to read is the cause of whatever the decoder made of it.
  if (!reader.source_->status().ok()) return Named(reader.name_, reader.source_->status());
  if (!opened.ok()) return Named(reader.name_, opened);
  return reader;
}

absl::Status AudioReader::OpenDecoder(std::optional<PcmFormat> raw) {
  const std::string head = source_->Peek(0, kSignatureProbeBytes);
  if (head.empty()) return absl::InvalidArgumentError("it is empty");
  const bool is_raw = raw && ProbeSignature(head) == Signature::kNone;
  decoder_ = is_raw ? OpenRawDecoder(*source_, *raw) : OpenWavDecoder(*source_);
  if (decoder_ == nullptr) {
    if (!source_->size() && MayNeedSeeking(head)) {
      PARLEY_ASSIGN_OR_RETURN(source_, ByteSource::Spool(*source_));
    }
    PARLEY_ASSIGN_OR_RETURN(decoder_, OpenFfmpegDecoder(*source_));
  }
  return CheckFormat(decoder_->format());
}

absl::StatusOr<std::vector<float>> AudioReader::ReadMixed(size_t frames) {
  const int count = channels();
  const float scale = kFullScale / count;
  std::vector<float> mixed;
  PARLEY_RETURN_IF_ERROR(Read(frames, [&](std::span<const float> samples) {
    for (auto frame = samples.begin(); frame != samples.end(); frame += count) {
      mixed.push_back(std::accumulate(frame, frame + count, 0.0F) * scale);
    }
  }));
  return mixed;
}

absl::StatusOr<std::vector<std::vector<float>>> AudioReader::ReadSeparate(size_t frames) {
  std::vector<std::vector<float>> tracks(channels());
  PARLEY_RETURN_IF_ERROR(Read(frames, [&](std::span<const float> samples) {
    for (auto sample = samples.begin(); sample != samples.end();) {
      for (std::vector<float>& track : tracks) track.push_back(*sample++ * kFullScale);
    }
  }));
  return tracks;
}

absl::Status AudioReader::Read(size_t frames,
                               absl::FunctionRef<void(std::span<const float>)> take) {
  const size_t width = channels();
  while (frames > 0 && !ended_ && failure_.ok()) {
    const size_t count = std::min(frames, (piece_.size() - piece_used_) / width);
    if (count == 0) {
      failure_ = DecodePiece();
      continue;
    }
    take(std::span(piece_).subspan(piece_used_, count * width));
    piece_used_ += count * width;
    frames_read_ += count;
    frames -= count;
  }
  return failure_.ok() ? failure_ : Named(name_, failure_);
}

absl::Status AudioReader::DecodePiece() {
  piece_used_ = 0;
  const absl::Status decoded = decoder_->Decode(piece_);
  PARLEY_RETURN_IF_ERROR(source_->status());
  PARLEY_RETURN_IF_ERROR(decoded);
  if (!std::ranges::all_of(piece_, [](float x) { return std::abs(x) <= kLargestSample; })) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it is damaged: near %.1f s a sample is infinite or not a number", seconds_read()));
  }
  ended_ = piece_.empty();
  if (ended_ && decoder_->incomplete()) {
    warnings_.push_back(absl::StrFormat("%s: it is truncated or damaged; %.2f s could be read",
                                        name_, seconds_read()));
  }
  return absl::OkStatus();
}

}  // namespace parley::media
