#include "media/audio_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "media/probe.h"
#include "media/resampler.h"
#include "media/track_choice.h"

namespace parley::media {
namespace {

// Some programs store 32-bit integers as floats. Anything greater is not audio.
constexpr float kLargestSample = 4.3e9F;
// Opening a joined file takes time, so a run of empty ones must end.
constexpr int kMaxEmptyParts = 16;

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

absl::Status CheckTrack(int track, int count) {
  if (track >= 0 && track <= count) return absl::OkStatus();
  return Invalid(
      "it has no track ", track, "; ",
      count == 1 ? "its only sound track is 1" : absl::StrCat("its sound tracks are 1 to ", count));
}

absl::StatusOr<AudioReader> AudioReader::OpenFile(const std::filesystem::path& path,
                                                  const ReadOptions& options) {
  return Open(ByteSource::Open(path), path.string(), options);
}

absl::StatusOr<AudioReader> AudioReader::OpenDescriptor(int fd, std::string name,
                                                        const ReadOptions& options) {
  return Open(ByteSource::FromDescriptor(fd), std::move(name), options);
}

absl::StatusOr<AudioReader> AudioReader::OpenBytes(std::string bytes, std::string name,
                                                   const ReadOptions& options) {
  return Open(ByteSource::FromBytes(std::move(bytes)), std::move(name), options);
}

absl::StatusOr<AudioReader> AudioReader::Open(absl::StatusOr<std::unique_ptr<ByteSource>> source,
                                              std::string name, const ReadOptions& options) {
  if (!source.ok()) return Named(name, source.status());
  AudioReader reader;
  reader.name_ = std::move(name);
  reader.source_ = *std::move(source);
  const absl::Status opened = reader.OpenDecoder(options);
  // A failure to read is the cause of whatever the decoder made of it.
  if (!reader.source_->status().ok()) return Named(reader.name_, reader.source_->status());
  if (!opened.ok()) return Named(reader.name_, opened);
  return reader;
}

absl::Status AudioReader::OpenDecoder(const ReadOptions& options) {
  const std::string head = source_->Peek(0, kSignatureProbeBytes);
  if (head.empty()) return absl::InvalidArgumentError("it is empty");
  if (options.raw && ProbeSignature(source_->Peek(0, ProbeBytesNeeded(head))) == Signature::kNone) {
    decoder_ = OpenRawDecoder(*source_, *options.raw);
  } else {
    part_ = std::make_unique<FilePart>(*source_, 0);
    decoder_ = OpenWavDecoder(*part_);
  }
  if (decoder_ != nullptr) {
    PARLEY_RETURN_IF_ERROR(CheckTrack(options.track, 1));
  } else {
    if (!source_->size() && MayNeedSeeking(head)) PARLEY_RETURN_IF_ERROR(Spool());
    PARLEY_RETURN_IF_ERROR(OpenTrack(options));
  }
  format_ = decoder_->format();
  PARLEY_RETURN_IF_ERROR(CheckFormat(format_));
  mixer_ = Mixer(format_.sample_rate, format_.channels, kFullScale);
  return absl::OkStatus();
}

absl::Status AudioReader::OpenTrack(const ReadOptions& options) {
  Tracks tracks;
  track_ = options.track;
  auto opened = OpenFfmpegDecoder(*part_, {.track = track_}, tracks);
  if (track_ == 0 && tracks.count > 1) {
    int taken = tracks.main;
    if (source_->size() || (!options.live && source_->can_rewind())) {
      opened = nullptr;
      if (!source_->size()) PARLEY_RETURN_IF_ERROR(Spool());
      taken = FindTrackWithSound(*part_, tracks);
      if (taken != tracks.main) track_ = taken;
      opened = OpenFfmpegDecoder(*part_, {.track = track_}, tracks);
    }
    Warn(TrackNote(tracks, taken));
  }
  PARLEY_ASSIGN_OR_RETURN(decoder_, std::move(opened));
  return absl::OkStatus();
}

absl::Status AudioReader::Spool() {
  PARLEY_ASSIGN_OR_RETURN(source_, ByteSource::Spool(*source_));
  part_ = std::make_unique<FilePart>(*source_, 0);
  return absl::OkStatus();
}

// Goes on with the file that was joined to this one. False if there is none that can be read.
bool AudioReader::OpenNextPart() {
  const std::optional<int64_t> start = part_ != nullptr ? part_->FindNext() : std::nullopt;
  if (!start) return false;
  auto part = std::make_unique<FilePart>(*source_, *start);
  Tracks tracks;
  auto opened = OpenFfmpegDecoder(*part, {.track = track_, .format = format_}, tracks);
  if (!opened.ok()) {
    incomplete_ = true;
    return false;
  }
  decoder_ = *std::move(opened);
  part_ = std::move(part);
  timeline_.Restart(seconds_read());
  return true;
}

void AudioReader::Warn(std::string_view text) {
  warnings_.push_back(absl::StrCat(name_, ": ", text));
}

absl::StatusOr<std::vector<float>> AudioReader::ReadMixed(size_t frames) {
  std::vector<float> mixed;
  PARLEY_RETURN_IF_ERROR(
      Read(frames, [&](std::span<const float> samples) { mixer_.Mix(samples, mixed); }));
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
  static constexpr std::array<float, 4096> kZeros{};
  const size_t width = channels();
  while (frames > 0 && !ended_ && failure_.ok()) {
    const size_t due = silence_ > 0 ? std::min(silence_, kZeros.size() / width)
                                    : (piece_.size() - piece_used_) / width;
    const size_t count = std::min(frames, due);
    if (count == 0) {
      failure_ = DecodePiece();
      continue;
    }
    if (silence_ > 0) {
      take(std::span(kZeros).first(count * width));
      silence_ -= count;
    } else {
      take(std::span(piece_).subspan(piece_used_, count * width));
      piece_used_ += count * width;
    }
    frames_read_ += count;
    frames -= count;
  }
  return failure_.ok() ? failure_ : Named(name_, failure_);
}

absl::Status AudioReader::DecodePiece() {
  piece_used_ = 0;
  absl::Status decoded = decoder_->Decode(piece_);
  for (int parts = 0; decoded.ok() && piece_.empty(); ++parts) {
    incomplete_ |= decoder_->incomplete() || parts == kMaxEmptyParts;
    if (parts == kMaxEmptyParts || !OpenNextPart()) break;
    decoded = decoder_->Decode(piece_);
  }
  PARLEY_RETURN_IF_ERROR(source_->status());
  PARLEY_RETURN_IF_ERROR(decoded);
  if (!std::ranges::all_of(piece_, [](float x) { return std::abs(x) <= kLargestSample; })) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it is damaged: near %.1f s a sample is infinite or not a number", seconds_read()));
  }
  if (const std::optional<double> timestamp = decoder_->timestamp(); timestamp && !piece_.empty()) {
    const double gap = timeline_.GapBefore(*timestamp, seconds_read(), part_->position());
    silence_ = std::llround(gap * sample_rate());
  }
  ended_ = piece_.empty();
  if (!ended_) return absl::OkStatus();
  if (incomplete_)
    Warn(absl::StrFormat("it is truncated or damaged; %.2f s could be read", seconds_read()));
  for (const std::optional<std::string>& warning : {decoder_->warning(), timeline_.warning()}) {
    if (warning) Warn(*warning);
  }
  return absl::OkStatus();
}

}  // namespace parley::media
