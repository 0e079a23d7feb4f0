// libsndfile parses the header. The samples are then read as raw data, because libsndfile hides a
// truncation, needs the length of a pipe, and stops at the 4 GiB that a header can declare.
#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string_view>

#include "media/decoder.h"

namespace parley::media {
namespace {

constexpr sf_count_t kFramesPerPiece = 1024;
constexpr sf_count_t kEndless = sf_count_t{1} << 60;
// In a file of 4 GiB, libsndfile would take a chunk's length of -8 as real, and loop on it.
constexpr sf_count_t kMaxHeaderBytes = 1 << 30;

// 0 for a compressed encoding.
int BytesPerSample(int encoding) {
  switch (encoding) {
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
      return 1;
    case SF_FORMAT_PCM_16:
      return 2;
    case SF_FORMAT_PCM_24:
      return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT:
      return 4;
    case SF_FORMAT_DOUBLE:
      return 8;
    default:
      return 0;
  }
}

// A writer that cannot go back to fill in a length leaves 0, or a number just under 2 or 4 GiB.
bool IsPlaceholder(uint64_t length) {
  return (length >= 0x7fff0000 && length <= 0x80000000) ||
         (length >= 0xffff0000 && length <= 0xffffffff) || length >= kEndless;
}

class WavDecoder final : public Decoder {
 public:
  WavDecoder(ByteSource& source, std::string_view magic)
      : source_(source), big_endian_(magic == "RIFX"), rf64_(magic == "RF64") {}

  bool Open() {
    // libsndfile looks for chunks behind the samples, which in a pipe would use the samples up.
    const sf_count_t size = source_.size().value_or(ByteSource::kPipeWindow);
    if (!OpenRange(0, std::min(size, kMaxHeaderBytes))) return false;
    const int encoding = info_.format & SF_FORMAT_SUBMASK;
    const sf_count_t samples_at = position_;
    if (BytesPerSample(encoding) == 0 || source_.Peek(samples_at - 8, 4) != "data") return false;
    const std::optional<sf_count_t> length = DeclaredLength(samples_at);
    declared_frames_ = length.value_or(0) / BytesPerSample(encoding) / info_.channels;
    info_.format = SF_FORMAT_RAW | encoding | (big_endian_ ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE);
    return OpenRange(samples_at, length.value_or(kEndless));
  }

  AudioFormat format() const override { return {info_.samplerate, info_.channels}; }

  absl::Status Decode(std::vector<float>& samples) override {
    samples.resize(kFramesPerPiece * info_.channels);
    const sf_count_t frames = sf_readf_float(file_.get(), samples.data(), kFramesPerPiece);
    samples.resize(frames * info_.channels);
    decoded_frames_ += frames;
    return absl::OkStatus();
  }

  bool incomplete() const override { return decoded_frames_ < declared_frames_; }

 private:
  // The bytes of samples, unless the header leaves that open.
  std::optional<sf_count_t> DeclaredLength(sf_count_t samples_at) {
    const uint64_t riff = rf64_ ? NumberAt(20, 8) : NumberAt(4, 4);
    const uint64_t data = rf64_ ? NumberAt(28, 8) : NumberAt(samples_at - 4, 4);
    // A length of 0 is meant only if the file's own length covers chunks that follow.
    const bool chunks_follow = !IsPlaceholder(riff) && riff + 8 > static_cast<uint64_t>(samples_at);
    if (data == 0 ? !chunks_follow : IsPlaceholder(data)) return std::nullopt;
    return data;
  }

  uint64_t NumberAt(int64_t offset, size_t width) {
    std::string bytes = source_.Peek(offset, width);
    if (!big_endian_) std::ranges::reverse(bytes);
    uint64_t number = 0;
    for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  // Gives libsndfile this part of the source as a file.
  bool OpenRange(sf_count_t start, sf_count_t length) {
    SF_VIRTUAL_IO io = {.get_filelen = [](void* self) { return Self(self).length_; },
                        .seek = Seek,
                        .read = Read,
                        .tell = [](void* self) { return Self(self).position_; }};
    file_.reset();
    start_ = start;
    length_ = length;
    position_ = 0;
    file_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    return file_ != nullptr;
  }

  static WavDecoder& Self(void* self) { return *static_cast<WavDecoder*>(self); }

  static sf_count_t Seek(sf_count_t offset, int whence, void* context) {
    WavDecoder& self = Self(context);
    const sf_count_t base = whence == SEEK_CUR   ? self.position_
                            : whence == SEEK_END ? self.length_
                                                 : 0;
    self.position_ = base + std::clamp(offset, -base, self.length_ - base);
    return self.position_;
  }

  static sf_count_t Read(void* out, sf_count_t count, void* context) {
    WavDecoder& self = Self(context);
    const std::span bytes(static_cast<char*>(out), std::min(count, self.length_ - self.position_));
    const size_t done = self.source_.ReadAll(self.start_ + self.position_, bytes);
    self.position_ += done;
    // A pipe may end early, and the header parser loops until it has reached the length.
    if (done < bytes.size()) self.position_ = self.length_;
    return done;
  }

  ByteSource& source_;
  const bool big_endian_;
  const bool rf64_;
  sf_count_t start_ = 0;
  sf_count_t length_ = 0;
  sf_count_t position_ = 0;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
  sf_count_t declared_frames_ = 0;
  sf_count_t decoded_frames_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> OpenWavDecoder(ByteSource& source) {
  const std::string magic = source.Peek(0, 4);
  if (magic != "RIFF" && magic != "RIFX" && magic != "RF64") return nullptr;
  auto decoder = std::make_unique<WavDecoder>(source, magic);
  if (!decoder->Open()) return nullptr;
  return decoder;
}

}  // namespace parley::media
