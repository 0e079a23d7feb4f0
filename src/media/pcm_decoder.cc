// Raw samples and uncompressed WAV.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status_macros.h"
#include "media/decoder.h"
#include "media/encoding_check.h"
#include "media/wav_header.h"

namespace parley::media {
namespace {

constexpr size_t kBlockBytes = 1 << 14;
constexpr int64_t kMaxHeaderBytes = 64 << 20;

// A writer that cannot go back to fill in a length leaves 0, or a number just under 2 or 4 GiB.
bool IsPlaceholder(uint64_t length) {
  return (length >= 0x7fff0000 && length <= 0x80000000) ||
         (length >= 0xffff0000 && length <= 0xffffffff) || length >= uint64_t{1} << 60;
}

// The bytes of samples, unless the header leaves that open.
std::optional<uint64_t> DeclaredLength(const WavHeader& header) {
  const uint64_t riff = header.rf64 ? header.riff_bytes_64 : header.riff_bytes;
  const uint64_t data = header.rf64 ? header.data_bytes_64 : header.data_bytes;
  // A length of 0 is meant only if the file's own length covers chunks that follow.
  const bool chunks_follow = !IsPlaceholder(riff) && std::cmp_greater(riff + 8, header.data_offset);
  if (data == 0 ? !chunks_follow : IsPlaceholder(data)) return std::nullopt;
  return data;
}

std::optional<WavHeader> ReadWavHeader(ByteSource& source) {
  const std::string signature = source.Peek(0, WavHeaderParser::kSignatureBytes);
  if (signature.size() < WavHeaderParser::kSignatureBytes ||
      !WavHeaderParser::MayStartWith(signature)) {
    return std::nullopt;
  }
  // FFmpeg gets what is refused here, so a pipe must not be read further than it can go back.
  const int64_t limit = source.size() ? kMaxHeaderBytes : ByteSource::kPipeWindow;
  WavHeaderParser parser(signature);
  const WavHeader& header = parser.header();
  const auto parse = [&] {
    for (std::array<char, kBlockBytes> block; !parser.done() && header.data_offset <= limit;) {
      std::string_view bytes(block.data(), source.ReadSome(header.data_offset, block));
      if (bytes.empty() || !parser.Parse(bytes).ok()) break;
    }
    return parser.done();
  };
  if (parse()) return header;
  // Some programs write a wrong length for a chunk between the format and the samples.
  if (header.format.sample_rate == 0) return std::nullopt;
  const size_t data_chunk = source.Peek(0, kBlockBytes).find("data");
  if (data_chunk == std::string::npos) return std::nullopt;
  parser.ResumeAt(data_chunk);
  return parse() && header.data_bytes <= header.riff_bytes ? std::optional(header) : std::nullopt;
}

class PcmDecoder final : public AudioDecoder {
 public:
  // Without a header, the samples fill the source.
  PcmDecoder(ByteSource& source, PcmFormat format, const WavHeader* header)
      : source_(source), format_(format), has_header_(header != nullptr), check_(format) {
    if (header == nullptr) return;
    big_endian_ = header->big_endian;
    position_ = header->data_offset;
    if (const auto length = DeclaredLength(*header)) {
      end_ = position_ + (*length - *length % FrameBytes(format));
    }
  }

  AudioFormat format() const override { return {format_.sample_rate, format_.channels}; }

  // Waits only for one whole frame, since a pipe may be live.
  absl::Status Decode(std::vector<float>& samples) override {
    const size_t frame = FrameBytes(format_);
    for (size_t count = 1; count > 0 && pending_.size() < frame;) {
      const size_t held = pending_.size();
      pending_.resize(held + std::min<uint64_t>(kBlockBytes, end_.value_or(INT64_MAX) - position_));
      count = pending_.size() > held
                  ? source_.ReadSome(position_, std::span(pending_).subspan(held))
                  : 0;
      pending_.resize(held + count);
      position_ += count;
      if (!has_header_)
        PARLEY_RETURN_IF_ERROR(check_.Add(std::string_view(pending_).substr(held), count == 0));
    }
    const size_t width = FrameBytes({format_.encoding});
    const size_t whole = pending_.size() - pending_.size() % frame;
    for (size_t at = 0; big_endian_ && at < whole; at += width) {
      std::ranges::reverse(std::span(pending_).subspan(at, width));
    }
    samples.clear();
    const absl::Status finite =
        AppendSamples(format_.encoding, {pending_.data(), whole}, 1 / kFullScale, samples);
    pending_.erase(0, whole);
    // Raw floats that are not finite hint at a wrong encoding. AudioReader calls a file damaged.
    return has_header_ ? absl::OkStatus() : finite;
  }

  bool incomplete() const override {
    return has_header_ ? position_ < end_.value_or(0) : !pending_.empty();
  }

  std::optional<std::string> warning() const override { return check_.warning(); }

 private:
  ByteSource& source_;
  const PcmFormat format_;
  const bool has_header_;
  EncodingCheck check_;  // only without a header
  bool big_endian_ = false;
  int64_t position_ = 0;
  std::optional<int64_t> end_;
  std::string pending_;  // between calls, less than a frame
};

}  // namespace

std::unique_ptr<AudioDecoder> OpenRawDecoder(ByteSource& source, PcmFormat format) {
  return std::make_unique<PcmDecoder>(source, format, nullptr);
}

std::unique_ptr<AudioDecoder> OpenWavDecoder(ByteSource& source) {
  const std::optional<WavHeader> header = ReadWavHeader(source);
  if (!header) return nullptr;
  PcmFormat format = header->format;
  // Some programs declare 24 bits for samples that are padded to 32.
  if (format.encoding == PcmEncoding::kS24 && header->block_align == 4U * format.channels) {
    format.encoding = PcmEncoding::kS32;
  }
  return std::make_unique<PcmDecoder>(source, format, &*header);
}

}  // namespace parley::media
