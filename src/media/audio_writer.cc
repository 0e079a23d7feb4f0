#include "media/audio_writer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "media/pcm.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>

#include <map>
}

namespace parley::media {
namespace {

constexpr auto kFormats = std::to_array<OutputFormat>({{"aac", "audio/aac", "adts", "aac"},
                                                       {"flac", "audio/flac", "flac", "flac"},
                                                       {"m4a", "audio/mp4", "ipod", "aac", false},
                                                       {"mp3", "audio/mpeg", "mp3", "libmp3lame"},
                                                       {"ogg", "audio/ogg", "ogg", "libopus"},
                                                       {"opus", "audio/ogg", "opus", "libopus"},
                                                       {"pcm", "audio/pcm", "s16le", "pcm_s16le"},
                                                       {"wav", "audio/wav", "wav", "pcm_s16le"}});
constexpr int kBitRate = 64'000;
constexpr int kOutputBufferBytes = 32 << 10;
// By default an Ogg page holds back a second of sound.
constexpr int kPageMicroseconds = 40'000;

// What the encoder can take. Empty means anything.
template <typename T>
std::span<const T> Supported(const AVCodec* codec, AVCodecConfig what) {
  const void* values = nullptr;
  int count = 0;
  avcodec_get_supported_config(nullptr, codec, what, 0, &values, &count);
  return {static_cast<const T*>(values), static_cast<size_t>(count)};
}

class FfmpegWriter final : public AudioWriter {
 public:
  explicit FfmpegWriter(Output output) : output_(std::move(output)) {}

  ~FfmpegWriter() override {
    avformat_free_context(muxer_);
    if (io_ != nullptr) av_freep(static_cast<void*>(&io_->buffer));
    avio_context_free(&io_);
    avcodec_free_context(&encoder_);
    av_packet_free(&packet_);
    av_frame_free(&frame_);
  }

  absl::Status Open(const OutputFormat& format, int rate) {
    av_log_set_level(AV_LOG_QUIET);
    const AVCodec* codec = avcodec_find_encoder_by_name(format.encoder);
    PARLEY_RETURN_IF_ERROR(
        Check(avformat_alloc_output_context2(&muxer_, nullptr, format.muxer, nullptr)));
    encoder_ = avcodec_alloc_context3(codec);
    auto* buffer = static_cast<uint8_t*>(av_malloc(kOutputBufferBytes));
    io_ = avio_alloc_context(buffer, kOutputBufferBytes, 1, this, nullptr, OnWrite,
                             output_.seek ? OnSeek : nullptr);
    AVStream* stream = avformat_new_stream(muxer_, nullptr);
    if (!encoder_ || !buffer || !io_ || !stream || !packet_ || !frame_)
      return Check(AVERROR(ENOMEM));
    muxer_->pb = io_;
    // Without the encoder's name, a WAV header has the 44 bytes that simple clients skip.
    if (format.name == "wav") muxer_->flags |= AVFMT_FLAG_BITEXACT;
    av_opt_set_int(muxer_, "page_duration", kPageMicroseconds, AV_OPT_SEARCH_CHILDREN);
    // Mono is laid out alike whether planar or not.
    const auto types = Supported<AVSampleFormat>(codec, AV_CODEC_CONFIG_SAMPLE_FORMAT);
    encoder_->sample_fmt =
        std::ranges::count(types, AV_SAMPLE_FMT_S16) > 0 ? AV_SAMPLE_FMT_S16 : AV_SAMPLE_FMT_FLTP;
    encoder_->sample_rate = rate;
    encoder_->time_base = stream->time_base = {1, rate};
    encoder_->bit_rate = kBitRate;
    encoder_->thread_count = 1;
    av_channel_layout_default(&encoder_->ch_layout, 1);
    if ((muxer_->oformat->flags & AVFMT_GLOBALHEADER) != 0)
      encoder_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    PARLEY_RETURN_IF_ERROR(Check(avcodec_open2(encoder_, codec, nullptr)));
    PARLEY_RETURN_IF_ERROR(Check(avcodec_parameters_from_context(stream->codecpar, encoder_)));
    return Check(avformat_write_header(muxer_, nullptr));
  }

  absl::Status Write(std::span<const float> samples, bool last) override {
    held_.insert(held_.end(), samples.begin(), samples.end());
    const size_t frame = encoder_->frame_size > 0 ? encoder_->frame_size : held_.size();
    std::span<const float> rest = held_;
    while (!rest.empty() && (last || rest.size() >= frame)) {
      const size_t count = std::min(frame, rest.size());
      PARLEY_RETURN_IF_ERROR(Fill(rest.first(count)));
      PARLEY_RETURN_IF_ERROR(Encode(frame_));
      rest = rest.subspan(count);
    }
    held_.erase(held_.begin(), held_.end() - std::ssize(rest));
    if (last) {
      PARLEY_RETURN_IF_ERROR(Encode(nullptr));
      PARLEY_RETURN_IF_ERROR(Check(av_write_trailer(muxer_)));
    }
    avio_flush(io_);
    return failure_;
  }

 private:
  static int OnWrite(void* opaque, const uint8_t* bytes, int size) {
    auto& self = *static_cast<FfmpegWriter*>(opaque);
    self.failure_.Update(
        self.output_.write({reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)}));
    return self.failure_.ok() ? size : AVERROR(EIO);
  }

  static int64_t OnSeek(void* opaque, int64_t offset, int whence) {
    const bool moved =
        whence == SEEK_SET && static_cast<FfmpegWriter*>(opaque)->output_.seek(offset);
    return moved ? offset : AVERROR(ESPIPE);
  }

  absl::Status Check(int result) const {
    if (result >= 0 || !failure_.ok()) return failure_;
    std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
    av_strerror(result, text.data(), text.size());
    return absl::InternalError(absl::StrCat("cannot encode the sound: ", text.data()));
  }

  absl::Status Fill(std::span<const float> samples) {
    av_frame_unref(frame_);
    frame_->format = encoder_->sample_fmt;
    frame_->ch_layout = encoder_->ch_layout;
    frame_->sample_rate = encoder_->sample_rate;
    frame_->nb_samples = static_cast<int>(samples.size());
    frame_->pts = std::exchange(written_, written_ + std::ssize(samples));
    PARLEY_RETURN_IF_ERROR(Check(av_frame_get_buffer(frame_, 0)));
    if (encoder_->sample_fmt == AV_SAMPLE_FMT_S16) {
      std::string bytes;
      AppendS16(samples, bytes);
      std::ranges::copy(bytes, frame_->data[0]);
    } else {
      std::ranges::transform(samples, reinterpret_cast<float*>(frame_->data[0]),
                             [](float sample) { return sample / kFullScale; });
    }
    return absl::OkStatus();
  }

  // A null frame drains the encoder.
  absl::Status Encode(const AVFrame* frame) {
    int result = avcodec_send_frame(encoder_, frame);
    while (result >= 0 && (result = avcodec_receive_packet(encoder_, packet_)) >= 0) {
      av_packet_rescale_ts(packet_, encoder_->time_base, muxer_->streams[0]->time_base);
      result = av_write_frame(muxer_, packet_);
    }
    return Check(result == AVERROR(EAGAIN) || result == AVERROR_EOF ? 0 : result);
  }

  const Output output_;
  AVFormatContext* muxer_ = nullptr;
  AVIOContext* io_ = nullptr;
  AVCodecContext* encoder_ = nullptr;
  AVPacket* packet_ = av_packet_alloc();
  AVFrame* frame_ = av_frame_alloc();
  std::vector<float> held_;  // less than a frame
  int64_t written_ = 0;
  absl::Status failure_;  // of the output
};

}  // namespace

void AppendS16(std::span<const float> samples, std::string& bytes) {
  size_t at = bytes.size();
  bytes.resize(at + samples.size() * sizeof(int16_t));
  for (const float sample : samples) {
    const auto value =
        static_cast<int16_t>(std::lrint(std::clamp(sample, -kFullScale, kFullScale - 1)));
    std::memcpy(&bytes[at], &value, sizeof(value));
    at += sizeof(value);
  }
}

void AppendG711(PcmEncoding law, std::span<const float> samples, std::string& bytes) {
  const auto codes_of = [](PcmEncoding encoding) {
    std::map<float, char> codes;  // by value
    for (int code = 0; code < 256; ++code) {
      const auto byte = static_cast<char>(code);
      std::vector<float> value;
      AppendSamples(encoding, {&byte, 1}, 1, value).IgnoreError();
      codes[value.front()] = byte;
    }
    return codes;
  };
  static const std::map mulaw = codes_of(PcmEncoding::kMulaw);
  static const std::map alaw = codes_of(PcmEncoding::kAlaw);
  const std::map<float, char>& codes = law == PcmEncoding::kMulaw ? mulaw : alaw;
  for (const float sample : samples) {
    auto code = codes.lower_bound(sample);
    if (code == codes.end() ||
        (code != codes.begin() && sample - std::prev(code)->first < code->first - sample)) {
      --code;
    }
    bytes += code->second;
  }
}

std::vector<OutputFormat> OutputFormat::All() {
  std::vector<OutputFormat> formats;
  std::ranges::copy_if(kFormats, std::back_inserter(formats), [](const OutputFormat& format) {
    return avcodec_find_encoder_by_name(format.encoder) != nullptr &&
           av_guess_format(format.muxer, nullptr, nullptr) != nullptr;
  });
  return formats;
}

absl::StatusOr<OutputFormat> OutputFormat::Named(std::string_view name) {
  std::vector<std::string> known;
  for (const OutputFormat& format : All()) {
    if (absl::EqualsIgnoreCase(format.name, name)) return format;
    known.push_back(absl::StrCat(".", format.name));
  }
  return Invalid("sound cannot be written as .", name, "; use ", absl::StrJoin(known, ", "));
}

int AudioWriter::RateFor(const OutputFormat& format, int rate) {
  const auto rates =
      Supported<int>(avcodec_find_encoder_by_name(format.encoder), AV_CODEC_CONFIG_SAMPLE_RATE);
  return rates.empty() || std::ranges::count(rates, rate) > 0 ? rate : kCommonRate;
}

absl::StatusOr<std::unique_ptr<AudioWriter>> AudioWriter::Open(const OutputFormat& format, int rate,
                                                               Output output) {
  auto writer = std::make_unique<FfmpegWriter>(std::move(output));
  PARLEY_RETURN_IF_ERROR(writer->Open(format, rate));
  return writer;
}

}  // namespace parley::media
