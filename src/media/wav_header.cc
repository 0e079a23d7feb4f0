#include "media/wav_header.h"

#include <algorithm>
#include <optional>

#include "base/status_macros.h"
#include "media/resampler.h"

namespace parley::media {
namespace {

constexpr size_t kChunkHeaderBytes = 8;  // an id and a length
constexpr size_t kPlainFormatBytes = 16;
constexpr size_t kExtensibleFormatBytes = 40;

std::optional<PcmEncoding> WavEncoding(int tag, int bytes) {
  if (tag == 1 && bytes == 1) return PcmEncoding::kU8;
  if (tag == 1 && bytes == 2) return PcmEncoding::kS16;
  if (tag == 1 && bytes == 3) return PcmEncoding::kS24;
  if (tag == 1 && bytes == 4) return PcmEncoding::kS32;
  if (tag == 3 && bytes == 4) return PcmEncoding::kF32;
  if (tag == 3 && bytes == 8) return PcmEncoding::kF64;
  if (tag == 6 && bytes == 1) return PcmEncoding::kAlaw;
  if (tag == 7 && bytes == 1) return PcmEncoding::kMulaw;
  return std::nullopt;
}

}  // namespace

bool WavHeaderParser::MayStartWith(std::string_view bytes) {
  const std::string_view id = bytes.substr(0, 4);
  const auto begins = [id](std::string_view name) { return name.starts_with(id); };
  return (begins("RIFF") || begins("RF64") || begins("RIFX")) &&
         (bytes.size() < kSignatureBytes || bytes.substr(8, 4) == "WAVE");
}

WavHeaderParser::WavHeaderParser(std::string_view signature) : chunk_(signature) {
  header_.big_endian = signature.starts_with("RIFX");
  header_.rf64 = signature.starts_with("RF64");
  header_.riff_bytes = NumberAt(4, 4);
  ResumeAt(kSignatureBytes);
}

absl::Status WavHeaderParser::Parse(std::string_view& bytes) {
  while (!done_ && !bytes.empty()) {
    const size_t count =
        std::min<uint64_t>(skip_ > 0 ? skip_ : wanted_ - chunk_.size(), bytes.size());
    if (skip_ > 0) {
      skip_ -= count;
    } else {
      chunk_.append(bytes.substr(0, count));
    }
    bytes.remove_prefix(count);
    header_.data_offset += count;
    if (chunk_.size() == wanted_) PARLEY_RETURN_IF_ERROR(ParseChunk());
  }
  return absl::OkStatus();
}

void WavHeaderParser::ResumeAt(int64_t offset) {
  header_.data_offset = offset;
  skip_ = 0;
  wanted_ = kChunkHeaderBytes;
  chunk_.clear();
}

// Called with a chunk's id and length, and again with its fields if those are needed.
absl::Status WavHeaderParser::ParseChunk() {
  const uint32_t length = NumberAt(4, 4);
  if (chunk_.starts_with("data")) {
    if (header_.format.sample_rate == 0) return BadWavHeader("has no fmt chunk before its samples");
    header_.data_bytes = length;
    done_ = true;
    return absl::OkStatus();
  }
  const bool is_format = chunk_.starts_with("fmt ");
  if (length > kMaxChunkBytes || (is_format && length < kPlainFormatBytes)) {
    return BadWavHeader("is damaged: it has a chunk of ", length, " bytes");
  }
  const size_t padded = length + length % 2;
  const bool has_lengths = chunk_.starts_with("ds64") && length >= 2 * sizeof(uint64_t);
  if ((is_format || has_lengths) && wanted_ == kChunkHeaderBytes) {
    wanted_ += std::min(padded, kExtensibleFormatBytes);
    return absl::OkStatus();
  }
  if (is_format) PARLEY_RETURN_IF_ERROR(ParseFormat());
  if (has_lengths) {
    header_.riff_bytes_64 = NumberAt(8, 8);
    header_.data_bytes_64 = NumberAt(16, 8);
  }
  const size_t unread = kChunkHeaderBytes + padded - chunk_.size();
  ResumeAt(header_.data_offset);
  skip_ = unread;
  return absl::OkStatus();
}

absl::Status WavHeaderParser::ParseFormat() {
  int tag = NumberAt(8, 2);
  if (tag == 0xFFFE && chunk_.size() == kChunkHeaderBytes + kExtensibleFormatBytes) {
    tag = NumberAt(32, 4) & 0xFFFF;  // the start of the subformat's GUID
  }
  const int channels = NumberAt(10, 2);
  const int64_t rate = NumberAt(12, 4);
  const int bits = NumberAt(22, 2);
  const std::optional<PcmEncoding> encoding = WavEncoding(tag, (bits + 7) / 8);
  if (!encoding) {
    return BadWavHeader("gives format ", tag, " with ", bits,
                        " bits, which is not raw audio; send it with the encoding file");
  }
  if (channels < 1 || channels > kMaxChannels) {
    return BadWavHeader("gives ", channels, " channels; 1 to ", kMaxChannels, " are allowed");
  }
  if (rate < kMinSampleRate || rate > kMaxSampleRate) {
    return BadWavHeader("gives a sample rate of ", rate, " Hz; ", kMinSampleRate, " to ",
                        kMaxSampleRate, " are allowed");
  }
  header_.format = {*encoding, static_cast<int>(rate), channels};
  header_.block_align = NumberAt(20, 2);
  return absl::OkStatus();
}

uint64_t WavHeaderParser::NumberAt(size_t offset, size_t width) const {
  uint64_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    const char byte = chunk_[offset + (header_.big_endian ? i : width - 1 - i)];
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  return number;
}

}  // namespace parley::media
