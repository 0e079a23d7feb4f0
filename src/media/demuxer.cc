#include "media/demuxer.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "base/status_macros.h"
#include "media/probe.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
}

namespace parley::media {
namespace {

constexpr int kBufferBytes = 1 << 15;
// Codecs pad the start and the end, and containers differ in whether they count that.
constexpr double kLengthToleranceSeconds = 0.25;

int RefuseToOpen(AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
  return AVERROR(EPERM);
}

// All but those that wrap a video library, which the wheel leaves out.
std::string OwnDecoders() {
  std::string names;
  void* position = nullptr;
  while (const AVCodec* codec = av_codec_iterate(&position)) {
    if (av_codec_is_decoder(codec) && (codec->type == AVMEDIA_TYPE_AUDIO || !codec->wrapper_name)) {
      absl::StrAppend(&names, names.empty() ? "" : ",", codec->name);
    }
  }
  return names;
}

}  // namespace

Demuxer::~Demuxer() {
  avformat_close_input(&container_);
  if (io_ != nullptr) av_freep(static_cast<void*>(&io_->buffer));
  avio_context_free(&io_);
}

absl::Status Demuxer::Open(int track, Tracks& tracks) {
  io_ = avio_alloc_context(static_cast<uint8_t*>(av_malloc(kBufferBytes)), kBufferBytes, 0, this,
                           ReadBytes, nullptr, Seek);
  container_ = avformat_alloc_context();
  if (io_ == nullptr || io_->buffer == nullptr || container_ == nullptr) {
    return absl::ResourceExhaustedError("out of memory");
  }
  if (!source_.size() || unsized_header_) io_->seekable = 0;
  const AVInputFormat* format = ProbeFormat(*io_);
  if (format == nullptr) {
    return absl::InvalidArgumentError(
        "it is not audio in a known format, such as WAV, FLAC, MP3, Ogg, M4A or WebM");
  }
  container_->pb = io_;
  container_->io_open = RefuseToOpen;
  container_->format_whitelist = av_strdup(SupportedFormats().c_str());
  container_->protocol_whitelist = av_strdup("none");
  if (avformat_open_input(&container_, "", format, nullptr) < 0) {
    return Invalid("its header or index (", format->name, ") is damaged or cut off");
  }
  // Only broadcast formats need this look ahead, which delays the audio and guesses at lengths.
  const bool headerless = (container_->ctx_flags & AVFMTCTX_NOHEADER) != 0;
  if (headerless) {
    container_->codec_whitelist = av_strdup(OwnDecoders().c_str());
    avformat_find_stream_info(container_, nullptr);
  }
  PARLEY_RETURN_IF_ERROR(ChooseTrack(track, tracks));
  if (!headerless && !unsized_header_) {
    if (track_->duration > 0) {
      declared_seconds_ = track_->duration * av_q2d(track_->time_base);
    } else if (container_->duration > 0) {
      declared_seconds_ = container_->duration / double{AV_TIME_BASE};
      reads_all_ = true;
    }
  }
  WatchOtherStreams();
  return absl::OkStatus();
}

absl::Status Demuxer::ChooseTrack(int track, Tracks& tracks) {
  std::vector<AVStream*> sound;
  for (AVStream* stream : std::span(container_->streams, container_->nb_streams)) {
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO) sound.push_back(stream);
  }
  if (sound.empty()) return absl::InvalidArgumentError("it has no sound track");
  const auto marked = std::ranges::find_if(sound, [](const AVStream* stream) {
    return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  });
  tracks.count = std::ssize(sound);
  tracks.main = marked == sound.end() ? 1 : marked - sound.begin() + 1;
  PARLEY_RETURN_IF_ERROR(CheckTrack(track, tracks.count));
  track_ = sound[(track > 0 ? track : tracks.main) - 1];
  return absl::OkStatus();
}

// Has FFmpeg skip the streams of which no packet is needed.
void Demuxer::WatchOtherStreams() {
  const auto program_of = [&](const AVStream* stream) {
    return av_find_program_from_stream(container_, nullptr, stream->index);
  };
  for (AVStream* stream : std::span(container_->streams, container_->nb_streams)) {
    if (stream == track_) continue;
    if (!reads_all_) stream->discard = AVDISCARD_ALL;
    const AVMediaType type = stream->codecpar->codec_type;
    // Each program of a broadcast has its own clock.
    if ((type != AVMEDIA_TYPE_AUDIO && type != AVMEDIA_TYPE_VIDEO) ||
        (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0 ||
        program_of(stream) != program_of(track_)) {
      continue;
    }
    if (stream->start_time != AV_NOPTS_VALUE) {
      NoteStart(stream->start_time * av_q2d(stream->time_base));
    } else {
      stream->discard = AVDISCARD_DEFAULT;
      unstarted_.push_back(stream);
    }
  }
}

void Demuxer::NoteStart(double seconds) {
  others_start_ = std::min(seconds, others_start_.value_or(seconds));
}

bool Demuxer::has_timestamps() const {
  const char* name = container_->iformat->name;
  // With other codecs, an Ogg stream that was joined in progress seems to start at 0 and then jump.
  const AVCodecID codec = track_->codecpar->codec_id;
  if (name == std::string_view("ogg"))
    return codec == AV_CODEC_ID_OPUS || codec == AV_CODEC_ID_VORBIS;
  return av_match_list(name, "asf,avi,flv,matroska,mov,mpeg,mpegts,mxf,rm", ',') > 0;
}

bool Demuxer::Read(AVPacket& packet) {
  while (true) {
    av_packet_unref(&packet);
    if (const int result = av_read_frame(container_, &packet); result < 0) {
      damaged_ |= result != AVERROR_EOF;
      return false;
    }
    AVStream* stream = container_->streams[packet.stream_index];
    const double tick = av_q2d(stream->time_base);
    const double start = packet.pts == AV_NOPTS_VALUE ? seconds_read_ : packet.pts * tick;
    seconds_read_ = std::max(seconds_read_, start + packet.duration * tick);
    if (std::erase(unstarted_, stream) > 0) {
      NoteStart(std::max(start, 0.0));  // what comes before 0 only primes a decoder
      if (!reads_all_) stream->discard = AVDISCARD_ALL;
    }
    if (stream != track_ || packet.size == 0) continue;
    // With no length to go by, FFmpeg takes a short last packet for a cut one.
    damaged_ |= !unsized_header_ && (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
    return true;
  }
}

bool Demuxer::Incomplete() const {
  if (damaged_ || (unsized_header_ && position_ >= unsized_header_->max_offset)) return true;
  if (container_->iformat->name == std::string_view("ogg")) return LacksLastOggPage();
  return seconds_read_ + kLengthToleranceSeconds < declared_seconds_.value_or(0);
}

// Ogg declares no length, but it flags its last page (RFC 3533).
bool Demuxer::LacksLastOggPage() const {
  constexpr int64_t kMaxPageBytes = 1 << 16;
  constexpr size_t kFlagsAt = 5;
  constexpr size_t kHeaderBytes = 27;  // the last is the number of segments, whose sizes follow
  constexpr int kLastPageFlag = 4;
  const int64_t end = source_.size().value_or(position_);
  const std::string tail = source_.Peek(std::max<int64_t>(0, end - kMaxPageBytes), kMaxPageBytes);
  const size_t start = tail.rfind(std::string_view("OggS\0", 5));
  if (start == std::string::npos || tail.size() - start < kHeaderBytes) return true;
  const std::span page(reinterpret_cast<const uint8_t*>(&tail[start]), tail.size() - start);
  const size_t segments = page[kHeaderBytes - 1];
  if ((page[kFlagsAt] & kLastPageFlag) == 0 || page.size() < kHeaderBytes + segments) return true;
  const std::span sizes = page.subspan(kHeaderBytes, segments);
  return page.size() < std::accumulate(sizes.begin(), sizes.end(), kHeaderBytes + segments);
}

int Demuxer::ReadBytes(void* context, uint8_t* out, int count) {
  auto& self = *static_cast<Demuxer*>(context);
  const std::span bytes(reinterpret_cast<char*>(out), count);
  const size_t done = self.source_.ReadSome(self.position_, bytes);
  if (self.unsized_header_) self.unsized_header_->Patch(self.position_, bytes.first(done));
  self.position_ += done;
  return done == 0 ? AVERROR_EOF : static_cast<int>(done);
}

int64_t Demuxer::Seek(void* context, int64_t offset, int whence) {
  auto& self = *static_cast<Demuxer*>(context);
  // Given an error for a pipe's size, the MP3 reader would ignore the length in the header.
  if (whence == AVSEEK_SIZE) return self.source_.size().value_or(0);
  // FFmpeg turns other kinds of seek into this one.
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  self.position_ = offset;
  return offset;
}

}  // namespace parley::media
