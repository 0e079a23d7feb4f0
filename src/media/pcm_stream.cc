#include "media/pcm_stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "media/decoder.h"
#include "media/resampler.h"

namespace parley::media {
namespace {

constexpr size_t kRiffHeaderBytes = 12;
constexpr size_t kChunkHeaderBytes = 8;
constexpr size_t kPlainFormatBytes = 16;
constexpr size_t kExtensibleFormatBytes = 40;
// Programs that write to a pipe give the length as 0, or as some number above this one.
constexpr uint32_t kUnknownLength = 0x7FFF0000;

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// The two companding laws of ITU-T G.711.
int FromMulaw(uint8_t code) {
  const int bits = ~code;
  const int size = ((((bits & 15) << 3) + 132) << ((bits >> 4) & 7)) - 132;
  return (bits & 128) != 0 ? -size : size;
}

int FromAlaw(uint8_t code) {
  const int bits = code ^ 0x55;
  const int segment = (bits >> 4) & 7;
  const int step = ((bits & 15) << 4) + 8;
  const int size = segment == 0 ? step : (step + 256) << (segment - 1);
  return (bits & 128) != 0 ? size : -size;
}

// Calls `use` with the width of a sample and a function that reads one.
template <typename Use>
auto WithReader(PcmEncoding encoding, Use use) {
  switch (encoding) {
    case PcmEncoding::kU8:
      return use(1, [](const char* p) { return (Load<uint8_t>(p) - 128) * 256; });
    case PcmEncoding::kS24:
      return use(3, [](const char* p) { return Load<int16_t>(p + 1) + Load<uint8_t>(p) / 256.0; });
    case PcmEncoding::kS32:
      return use(4, [](const char* p) { return Load<int32_t>(p) / 65536.0; });
    case PcmEncoding::kF32:
      return use(4, [](const char* p) { return Load<float>(p) * 32768; });
    case PcmEncoding::kF64:
      return use(8, [](const char* p) { return Load<double>(p) * 32768; });
    case PcmEncoding::kMulaw:
      return use(1, [](const char* p) { return FromMulaw(Load<uint8_t>(p)); });
    case PcmEncoding::kAlaw:
      return use(1, [](const char* p) { return FromAlaw(Load<uint8_t>(p)); });
    case PcmEncoding::kS16:
      break;
  }
  return use(2, [](const char* p) { return Load<int16_t>(p); });
}

size_t FrameBytes(const PcmFormat& format) {
  return WithReader(format.encoding, [](size_t width, auto) { return width; }) * format.channels;
}

absl::Status AppendFrames(const PcmFormat& format, std::string_view frames,
                          std::vector<float>& samples) {
  const size_t count = frames.size() / FrameBytes(format);
  samples.resize(samples.size() + count);
  const std::span<float> added = std::span(samples).last(count);
  WithReader(format.encoding, [&](size_t width, auto read) {
    const char* next = frames.data();
    const float share = 1.0F / static_cast<float>(format.channels);
    for (float& sample : added) {
      float sum = 0;
      for (int channel = 0; channel < format.channels; ++channel, next += width) {
        sum += static_cast<float>(read(next));
      }
      sample = sum * share;
    }
  });
  const bool floats = format.encoding == PcmEncoding::kF32 || format.encoding == PcmEncoding::kF64;
  if (floats && !std::ranges::all_of(added, [](float sample) { return std::isfinite(sample); })) {
    return absl::InvalidArgumentError(
        "the audio has a sample that is NaN, infinite or huge; floats must lie within ±1");
  }
  return absl::OkStatus();
}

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

bool MayBeginWav(std::string_view bytes) {
  const std::string_view id = bytes.substr(0, 4);
  const auto begins = [id](std::string_view name) { return name.starts_with(id); };
  return (begins("RIFF") || begins("RF64") || begins("RIFX")) &&
         (bytes.size() < kRiffHeaderBytes || bytes.substr(8, 4) == "WAVE");
}

template <typename... Pieces>
absl::Status BadHeader(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat("the audio's WAV header ", pieces...));
}

}  // namespace

absl::Status PcmStream::Decode(std::string_view bytes, bool last, std::vector<float>& samples) {
  PcmStream before = *this;
  const size_t size_before = samples.size();
  absl::Status status = Consume(bytes, last, samples);
  if (!status.ok()) {
    *this = std::move(before);
    samples.resize(size_before);
  }
  return status;
}

absl::Status PcmStream::Consume(std::string_view bytes, bool last, std::vector<float>& samples) {
  do {
    const size_t skipped = std::min<uint64_t>(skip_, bytes.size());
    skip_ -= skipped;
    bytes.remove_prefix(skipped);
    if (expect_ == Expect::kRiffOrSamples) {
      PARLEY_RETURN_IF_ERROR(ReadRiffOrSamples(bytes, last, samples));
    } else if (expect_ == Expect::kSamples) {
      PARLEY_RETURN_IF_ERROR(ReadSamples(bytes, samples));
    } else if (expect_ == Expect::kChunkHeader) {
      if (Hold(bytes, kChunkHeaderBytes)) PARLEY_RETURN_IF_ERROR(ReadChunkHeader());
    } else if (Hold(bytes, std::min<uint64_t>(chunk_left_, kExtensibleFormatBytes))) {
      PARLEY_RETURN_IF_ERROR(ReadFormat());
    }
  } while (!bytes.empty());
  if (last && (expect_ == Expect::kChunkHeader || expect_ == Expect::kFormat)) {
    return BadHeader("is cut short: the stream ends before its samples begin");
  }
  return absl::OkStatus();
}

bool PcmStream::Hold(std::string_view& bytes, size_t size) {
  const size_t taken = std::min(size - held_.size(), bytes.size());
  held_.append(bytes.substr(0, taken));
  bytes.remove_prefix(taken);
  return held_.size() == size;
}

absl::Status PcmStream::ReadRiffOrSamples(std::string_view& bytes, bool last,
                                          std::vector<float>& samples) {
  const bool whole = Hold(bytes, kRiffHeaderBytes);
  if (!MayBeginWav(held_) || (!whole && last)) {
    expect_ = Expect::kSamples;
    chunk_left_ = kEndless;
    const std::string head = std::exchange(held_, {});
    std::string_view rest = head;
    return ReadSamples(rest, samples);
  }
  if (!whole) return absl::OkStatus();
  if (held_.starts_with("RIFX")) return BadHeader("is big-endian; send it with the encoding file");
  const auto length = Load<uint32_t>(&held_[4]);
  riff_left_ = length < kUnknownLength ? int64_t{length} - 4 : 0;
  has_format_ = false;
  expect_ = Expect::kChunkHeader;
  held_.clear();
  return absl::OkStatus();
}

absl::Status PcmStream::ReadChunkHeader() {
  const std::string header = std::exchange(held_, {});
  const auto length = Load<uint32_t>(&header[4]);
  riff_left_ -= static_cast<int64_t>(kChunkHeaderBytes + length);
  if (header.starts_with("data")) {
    if (!has_format_) return BadHeader("has no fmt chunk before its samples");
    expect_ = Expect::kSamples;
    chunk_left_ = length == 0 || length >= kUnknownLength ? kEndless : length;
    return absl::OkStatus();
  }
  const bool is_format = header.starts_with("fmt ");
  if (length > kMaxHeaderChunkBytes || (is_format && length < kPlainFormatBytes)) {
    return BadHeader("is damaged: it has a chunk of ", length, " bytes");
  }
  const uint32_t padding = length % 2;
  riff_left_ -= padding;
  if (is_format) {
    expect_ = Expect::kFormat;
    chunk_left_ = length + padding;
  } else {
    skip_ = length + padding;
  }
  return absl::OkStatus();
}

absl::Status PcmStream::ReadFormat() {
  const std::string fields = std::exchange(held_, {});
  int tag = Load<uint16_t>(fields.data());
  if (tag == 0xFFFE && fields.size() == kExtensibleFormatBytes) tag = Load<uint16_t>(&fields[24]);
  const int channels = Load<uint16_t>(&fields[2]);
  const int64_t rate = Load<uint32_t>(&fields[4]);
  const int bits = Load<uint16_t>(&fields[14]);
  const std::optional<PcmEncoding> encoding = WavEncoding(tag, (bits + 7) / 8);
  if (!encoding) {
    return BadHeader("gives format ", tag, " with ", bits,
                     " bits, which is not raw audio; send it with the encoding file");
  }
  if (channels < 1 || channels > kMaxChannels) {
    return BadHeader("gives ", channels, " channels; 1 to ", kMaxChannels, " are allowed");
  }
  if (rate < kMinSampleRate || rate > kMaxSampleRate) {
    return BadHeader("gives a sample rate of ", rate, " Hz; ", kMinSampleRate, " to ",
                     kMaxSampleRate, " are allowed");
  }
  if (has_samples_ && rate != format_.sample_rate) {
    return BadHeader("changes the sample rate from ", format_.sample_rate, " to ", rate,
                     " Hz; start a new stream for it");
  }
  format_ = {.encoding = *encoding, .sample_rate = static_cast<int>(rate), .channels = channels};
  has_format_ = true;
  skip_ = chunk_left_ - fields.size();
  expect_ = Expect::kChunkHeader;
  return absl::OkStatus();
}

absl::Status PcmStream::ReadSamples(std::string_view& bytes, std::vector<float>& samples) {
  std::string_view data = bytes.substr(0, std::min<uint64_t>(chunk_left_, bytes.size()));
  bytes.remove_prefix(data.size());
  chunk_left_ -= data.size();
  has_samples_ |= !data.empty();
  const size_t frame = FrameBytes(format_);
  if (!held_.empty() && Hold(data, frame)) {
    PARLEY_RETURN_IF_ERROR(AppendFrames(format_, std::exchange(held_, {}), samples));
  }
  PARLEY_RETURN_IF_ERROR(AppendFrames(format_, data, samples));
  held_.append(data.substr(data.size() - data.size() % frame));
  if (chunk_left_ == 0) {
    // Tags may close the file. What comes after it is another file, or samples that the header
    // did not count.
    held_.clear();
    skip_ = std::max<int64_t>(riff_left_, 0);
    expect_ = Expect::kRiffOrSamples;
  }
  return absl::OkStatus();
}

}  // namespace parley::media
