#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <optional>
#include <string_view>

#include "media/decoder.h"

namespace parley::media {
namespace {

constexpr sf_count_t kFramesPerPiece = 1024;

// libsndfile is told that every source is this long. It then reports the length that the header
// declares, not the length that is there, so a truncation shows alike in files and in pipes.
constexpr sf_count_t kEndless = sf_count_t{1} << 60;
constexpr sf_count_t kMostDeclaredFrames = sf_count_t{1} << 40;

// FFmpeg reads the other containers as well, and libsndfile's parsers of some of them (CAF) take
// minutes over a damaged header.
bool HasPcmContainer(std::string_view magic) {
  constexpr std::array kMagics = {"RIFF", "RIFX", "RF64", ".snd", "dns.", "NIST"};
  return std::ranges::find(kMagics, magic) != kMagics.end();
}

bool IsUncompressed(int format) {
  constexpr std::array<int, 9> kEncodings = {SF_FORMAT_PCM_S8, SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16,
                                             SF_FORMAT_PCM_24, SF_FORMAT_PCM_32, SF_FORMAT_FLOAT,
                                             SF_FORMAT_DOUBLE, SF_FORMAT_ULAW,   SF_FORMAT_ALAW};
  return std::ranges::find(kEncodings, format & SF_FORMAT_SUBMASK) != kEncodings.end();
}

class PcmDecoder final : public Decoder {
 public:
  explicit PcmDecoder(ByteSource& source) : source_(source) {}

  bool Open(std::string_view magic) {
    if (!OpenFile() || !IsUncompressed(info_.format)) return false;
    if (info_.frames < kMostDeclaredFrames) declared_frames_ = info_.frames;
    if (magic == "RIFF" && HasPlaceholderLength()) {
      // Reads on to the end of the source, even beyond the 4 GiB that a WAV header can declare.
      start_ = position_;
      declared_frames_.reset();
      info_.format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | (info_.format & SF_FORMAT_SUBMASK);
      return OpenFile();
    }
    return true;
  }

  AudioFormat format() const override { return {info_.samplerate, info_.channels}; }

  absl::Status Decode(std::vector<float>& samples) override {
    samples.resize(kFramesPerPiece * info_.channels);
    const sf_count_t frames = sf_readf_float(file_.get(), samples.data(), kFramesPerPiece);
    samples.resize(frames * info_.channels);
    decoded_frames_ += frames;
    return absl::OkStatus();
  }

  bool incomplete() const override { return decoded_frames_ < declared_frames_.value_or(0); }

 private:
  bool OpenFile() {
    SF_VIRTUAL_IO io = {.get_filelen = [](void*) { return kEndless; },
                        .seek = Seek,
                        .read = Read,
                        .tell = [](void* self) { return Self(self).position_; }};
    file_.reset();
    position_ = 0;
    opening_ = true;
    reads_past_end_ = 0;
    file_.reset(sf_open_virtual(&io, SFM_READ, &info_, this));
    opening_ = false;
    return file_ != nullptr;
  }

  // Whether the writer of a WAV file never came back to fill in the length: it wrote to a pipe, or
  // it crashed. Such writers leave 0, or a number just under 2 or 4 GiB.
  bool HasPlaceholderLength() {
    const std::string chunk = source_.Peek(position_ - 8, 8);
    if (chunk.size() < 8 || !chunk.starts_with("data")) return false;
    const uint32_t length = LittleEndian(chunk.substr(4));
    if (length == 0) {  // true only if the RIFF length covers chunks that follow
      const int64_t riff_length = LittleEndian(source_.Peek(4, 4));
      return riff_length + 8 <= position_ || IsNearLimit(riff_length);
    }
    return IsNearLimit(length);
  }

  static bool IsNearLimit(uint32_t length) {
    return (length >= 0x7fff0000 && length <= 0x80000000) || length >= 0xffff0000;
  }

  static uint32_t LittleEndian(std::string_view bytes) {
    uint32_t value = 0;
    for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  }

  static PcmDecoder& Self(void* self) { return *static_cast<PcmDecoder*>(self); }

  static sf_count_t Seek(sf_count_t offset, int whence, void* context) {
    sf_count_t& position = Self(context).position_;
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position : kEndless;
    position = std::clamp(base + std::clamp(offset, -kEndless, kEndless), sf_count_t{0}, kEndless);
    return position;
  }

  static sf_count_t Read(void* out, sf_count_t count, void* context) {
    PcmDecoder& self = Self(context);
    // libsndfile looks for chunks behind the samples, which in a pipe would use the samples up.
    const bool too_far =
        self.opening_ && !self.source_.size() && self.position_ + count > ByteSource::kPipeWindow;
    const std::span bytes(static_cast<char*>(out), count);
    const size_t done = too_far ? 0 : self.source_.ReadAll(self.start_ + self.position_, bytes);
    self.position_ += done;
    // Its header parsers loop until the position reaches the length, so take them there.
    if (self.opening_ && done == 0 && ++self.reads_past_end_ > kMaxReadsPastEnd) {
      self.position_ = kEndless;
    }
    return done;
  }

  static constexpr int kMaxReadsPastEnd = 16;

  ByteSource& source_;
  sf_count_t start_ = 0;
  sf_count_t position_ = 0;
  bool opening_ = false;
  int reads_past_end_ = 0;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
  std::optional<sf_count_t> declared_frames_;
  sf_count_t decoded_frames_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> OpenPcmDecoder(ByteSource& source) {
  const std::string magic = source.Peek(0, 4);
  if (!HasPcmContainer(magic)) return nullptr;
  auto decoder = std::make_unique<PcmDecoder>(source);
  if (!decoder->Open(magic)) return nullptr;
  return decoder;
}

}  // namespace parley::media
