#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "media/decoder.h"
#include "media/demuxer.h"
#include "media/mixer.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswresample/swresample.h>
}

namespace parley::media {
namespace {

struct Free {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(SwrContext* converter) const { swr_free(&converter); }
};

class FfmpegDecoder final : public AudioDecoder {
 public:
  explicit FfmpegDecoder(ByteSource& source) : demuxer_(source) {}

  // Decodes the first frame, since headers can be wrong or silent about the format.
  absl::Status Open(const DecoderOptions& options, Tracks& tracks) {
    PARLEY_RETURN_IF_ERROR(demuxer_.Open(options.track, tracks));
    has_timestamps_ = demuxer_.has_timestamps();
    const AVCodecParameters& parameters = *demuxer_.track().codecpar;
    const char* name = avcodec_get_name(parameters.codec_id);
    const AVCodec* codec = avcodec_find_decoder(parameters.codec_id);
    if (codec == nullptr) {
      return Invalid("its codec (", name, ") is not supported; convert it to WAV or FLAC");
    }
    codec_.reset(avcodec_alloc_context3(codec));
    if (!codec_ || !packet_ || !frame_ ||
        avcodec_parameters_to_context(codec_.get(), &parameters) < 0) {
      return absl::ResourceExhaustedError("out of memory");
    }
    codec_->pkt_timebase = demuxer_.track().time_base;
    codec_->thread_count = 1;
    const bool opened = avcodec_open2(codec_.get(), codec, nullptr) == 0;
    has_frame_ = opened && NextFrame();
    if (has_frame_) {
      format_ = {frame_->sample_rate, frame_->ch_layout.nb_channels};
    } else if (opened && !incomplete() && codec_->sample_rate > 0) {  // valid, but empty
      format_ = {codec_->sample_rate, codec_->ch_layout.nb_channels};
    } else {
      return Invalid("none of its sound (", name, ") can be decoded; it is damaged or cut off");
    }
    format_ = options.format.value_or(format_);
    return CheckFormat(format_);
  }

  AudioFormat format() const override { return format_; }

  absl::Status Decode(std::vector<float>& samples) override {
    samples.clear();
    timestamp_.reset();
    while (samples.empty()) {
      if (!std::exchange(has_frame_, false) && !NextFrame()) {
        Convert(nullptr, samples);
        break;
      }
      const FrameFormat frame_format = {frame_->sample_rate, frame_->ch_layout.nb_channels,
                                        frame_->format};
      if (frame_format != converter_input_) {
        Convert(nullptr, samples);
        PARLEY_RETURN_IF_ERROR(StartConverter(frame_format));
      }
      Convert(frame_.get(), samples);
      if (has_timestamps_) ReadTimestamp();
    }
    return absl::OkStatus();
  }

  std::optional<double> timestamp() const override { return timestamp_; }
  bool incomplete() const override { return damaged_ || demuxer_.Incomplete(); }

 private:
  struct FrameFormat {
    int sample_rate = 0;
    int channels = 0;
    int sample_format = 0;

    bool operator==(const FrameFormat&) const = default;
  };

  // Skips what cannot be decoded. False at the end.
  bool NextFrame() {
    constexpr int kMaxFailuresInARow = 10'000;
    for (int failures = 0; failures < kMaxFailuresInARow;) {
      int result = avcodec_receive_frame(codec_.get(), frame_.get());
      if (result == 0) return true;
      if (result == AVERROR_EOF) return false;
      if (result == AVERROR(EAGAIN)) {
        AVPacket* packet = demuxer_.Read(*packet_) ? packet_.get() : nullptr;
        result = avcodec_send_packet(codec_.get(), packet);
      }
      if (result < 0) {
        damaged_ = true;
        ++failures;
      }
    }
    return false;
  }

  // A frame has its packet's time, moved past the samples that only primed the decoder. The
  // container starts with its earliest stream, whatever the clock says then.
  void ReadTimestamp() {
    if (frame_->pts != AV_NOPTS_VALUE) {
      const double time = frame_->pts * av_q2d(demuxer_.track().time_base);
      if (!origin_)
        origin_ = std::min(time - decoded_seconds_, demuxer_.others_start().value_or(time));
      timestamp_ = time - *origin_;
    }
    decoded_seconds_ += static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
  }

  // The rate and the channels may change within a file. All is converted to the first format.
  absl::Status StartConverter(FrameFormat input) {
    PARLEY_RETURN_IF_ERROR(CheckFormat({input.sample_rate, input.channels}));
    AVChannelLayout layout{};
    av_channel_layout_default(&layout, input.channels);
    SwrContext* converter = nullptr;
    swr_alloc_set_opts2(&converter, &layout, AV_SAMPLE_FMT_FLT, format_.sample_rate, &layout,
                        static_cast<AVSampleFormat>(input.sample_format), input.sample_rate, 0,
                        nullptr);
    converter_.reset(converter);
    if (converter == nullptr || swr_init(converter) < 0) {
      converter_.reset();
      return Invalid("its audio cannot be converted from ", input.sample_rate, " to ",
                     format_.sample_rate, " Hz");
    }
    if (input.channels != format_.channels)
      mixer_ = Mixer(format_.sample_rate, input.channels, kFullScale);
    converter_input_ = input;
    return absl::OkStatus();
  }

  // Appends the frame, or with none, what the converter still holds.
  void Convert(const AVFrame* frame, std::vector<float>& samples) {
    if (!converter_) return;
    const int count = frame != nullptr ? frame->nb_samples : 0;
    const int room = swr_get_out_samples(converter_.get(), count);
    if (room <= 0) return;
    const size_t before = samples.size();
    const size_t channels = converter_input_.channels;
    samples.resize(before + room * channels);
    auto* out = reinterpret_cast<uint8_t*>(&samples[before]);
    const int done = swr_convert(converter_.get(), &out, room,
                                 frame != nullptr ? frame->extended_data : nullptr, count);
    damaged_ |= done < 0;
    samples.resize(before + std::max(done, 0) * channels);
    if (converter_input_.channels == format_.channels) return;
    // Other channels than at the start: each gets their mix.
    std::vector<float> mono;
    mixer_.Mix(std::span(samples).subspan(before), mono);
    samples.resize(before);
    for (const float sample : mono)
      samples.insert(samples.end(), format_.channels, sample / kFullScale);
  }

  Demuxer demuxer_;
  std::unique_ptr<AVCodecContext, Free> codec_;
  std::unique_ptr<AVPacket, Free> packet_{av_packet_alloc()};
  std::unique_ptr<AVFrame, Free> frame_{av_frame_alloc()};
  std::unique_ptr<SwrContext, Free> converter_;
  FrameFormat converter_input_;
  Mixer mixer_;
  AudioFormat format_;
  bool has_timestamps_ = false;
  std::optional<double> origin_;
  std::optional<double> timestamp_;
  double decoded_seconds_ = 0;
  bool has_frame_ = false;
  bool damaged_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AudioDecoder>> OpenFfmpegDecoder(ByteSource& source,
                                                                const DecoderOptions& options,
                                                                Tracks& tracks) {
  auto decoder = std::make_unique<FfmpegDecoder>(source);
  PARLEY_RETURN_IF_ERROR(decoder->Open(options, tracks));
  return decoder;
}

}  // namespace parley::media
