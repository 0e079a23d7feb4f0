#include <array>
#include <utility>

#include "base/status_macros.h"
#include "media/decoder.h"

namespace parley::media {
namespace {

class RawDecoder final : public Decoder {
 public:
  // PcmStream would mix the channels, so it takes them for one.
  RawDecoder(ByteSource& source, PcmFormat format)
      : source_(source),
        format_{format.sample_rate, format.channels},
        stream_({.encoding = format.encoding, .sample_rate = format.sample_rate}) {}

  AudioFormat format() const override { return format_; }

  absl::Status Decode(std::vector<float>& samples) override {
    std::array<char, 1 << 14> block;
    while (!ended_ && std::ssize(held_) < format_.channels) {
      const size_t count = source_.ReadSome(position_, block);
      position_ += count;
      ended_ = count == 0;
      PARLEY_RETURN_IF_ERROR(stream_.Decode({block.data(), count}, ended_, held_));
    }
    const auto whole_frames_end = held_.end() - held_.size() % format_.channels;
    samples.assign(held_.begin(), whole_frames_end);
    held_.erase(held_.begin(), whole_frames_end);
    for (float& sample : samples) sample /= kFullScale;
    return absl::OkStatus();
  }

  bool incomplete() const override { return !held_.empty() || stream_.held_bytes() > 0; }

 private:
  ByteSource& source_;
  const AudioFormat format_;
  PcmStream stream_;
  std::vector<float> held_;
  int64_t position_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Decoder> OpenRawDecoder(ByteSource& source, PcmFormat format) {
  return std::make_unique<RawDecoder>(source, format);
}

}  // namespace parley::media
