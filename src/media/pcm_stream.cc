#include "media/pcm_stream.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"

namespace parley::media {
namespace {

// Programs that write to a pipe give the length as 0, or as some number above this one.
constexpr uint32_t kUnknownLength = 0x7FFF0000;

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
    const size_t skipped = std::min<uint64_t>(trailer_left_, data_left_ == 0 ? bytes.size() : 0);
    trailer_left_ -= skipped;
    bytes.remove_prefix(skipped);
    PARLEY_RETURN_IF_ERROR(parser_           ? ReadHeader(bytes)
                           : data_left_ == 0 ? ReadSignature(bytes, last, samples)
                                             : ReadSamples(bytes, samples));
  } while (!bytes.empty());
  if (last && parser_)
    return BadWavHeader("is cut short: the stream ends before its samples begin");
  return absl::OkStatus();
}

bool PcmStream::Hold(std::string_view& bytes, size_t size) {
  const size_t taken = std::min(size - held_.size(), bytes.size());
  held_.append(bytes.substr(0, taken));
  bytes.remove_prefix(taken);
  return held_.size() == size;
}

absl::Status PcmStream::ReadSignature(std::string_view& bytes, bool last,
                                      std::vector<float>& samples) {
  const bool whole = Hold(bytes, WavHeaderParser::kSignatureBytes);
  if (!WavHeaderParser::MayStartWith(held_) || (!whole && last)) {
    data_left_ = kEndless;
    const std::string head = std::exchange(held_, {});
    std::string_view rest = head;
    return ReadSamples(rest, samples);
  }
  if (whole && parser_.emplace(std::exchange(held_, {})).header().big_endian) {
    return BadWavHeader("is big-endian; send it with the encoding file");
  }
  return absl::OkStatus();
}

absl::Status PcmStream::ReadHeader(std::string_view& bytes) {
  PARLEY_RETURN_IF_ERROR(parser_->Parse(bytes));
  const WavHeader header = parser_->header();
  if (header.format.sample_rate == 0) return absl::OkStatus();
  if (has_samples_ && header.format.sample_rate != format_.sample_rate) {
    return BadWavHeader("changes the sample rate from ", format_.sample_rate, " to ",
                        header.format.sample_rate, " Hz; start a new stream for it");
  }
  SetFormat(header.format);
  if (!parser_->done()) return absl::OkStatus();
  parser_.reset();
  const uint32_t length = header.data_bytes;
  data_left_ = length == 0 || length >= kUnknownLength ? kEndless : length;
  const int64_t file_end = header.riff_bytes < kUnknownLength ? header.riff_bytes + 8 : 0;
  trailer_left_ = std::max<int64_t>(file_end - header.data_offset - length, 0);
  return absl::OkStatus();
}

absl::Status PcmStream::ReadSamples(std::string_view& bytes, std::vector<float>& samples) {
  std::string_view data = bytes.substr(0, std::min<uint64_t>(data_left_, bytes.size()));
  bytes.remove_prefix(data.size());
  data_left_ -= data.size();
  has_samples_ |= !data.empty();
  const size_t frame = FrameBytes(format_);
  if (!held_.empty() && Hold(data, frame)) {
    PARLEY_RETURN_IF_ERROR(AppendMono(std::exchange(held_, {}), samples));
  }
  PARLEY_RETURN_IF_ERROR(AppendMono(data.substr(0, data.size() - data.size() % frame), samples));
  held_.append(data.substr(data.size() - data.size() % frame));
  if (data_left_ == 0) held_.clear();
  return absl::OkStatus();
}

absl::Status PcmStream::AppendMono(std::string_view frames, std::vector<float>& samples) {
  if (format_.channels == 1) return AppendSamples(format_.encoding, frames, 1, samples);
  std::vector<float> interleaved;
  PARLEY_RETURN_IF_ERROR(AppendSamples(format_.encoding, frames, 1, interleaved));
  mixer_.Mix(interleaved, samples);
  return absl::OkStatus();
}

void PcmStream::SetFormat(PcmFormat format) {
  format_ = format;
  mixer_ = Mixer(format.sample_rate, format.channels, 1);
}

}  // namespace parley::media
