#include "media/probe.h"

#include <array>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"

extern "C" {
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
}

namespace parley::media {
namespace {

// Formats that hold their own audio. FFmpeg has hundreds more, and some of them open files.
constexpr const char* kFormatsWithSignature =
    "aiff,amr,ape,asf,au,avi,caf,dss,flac,matroska,mov,mxf,nistsphere,ogg,rm,tta,voc,w64,wav,"
    "wv";
// Samples can match their sync words, or FFmpeg needs more than the head to recognise them.
constexpr const char* kOtherFormats = "aac,ac3,dts,eac3,flv,loas,mp3,mpeg,mpegts";
// Arbitrary bytes often score 1 as MP3.
constexpr int kLeastProbeScore = 2;
// FFmpeg allocates whatever size a header names. The index of a long video needs tens of MB.
constexpr size_t kMaxAllocationBytes = 128 << 20;

// Every use of FFmpeg starts with a probe.
void ConfigureFfmpeg() {
  static std::once_flag configured;
  std::call_once(configured, [] {
    av_log_set_level(AV_LOG_QUIET);
    av_max_alloc(kMaxAllocationBytes);
  });
}

bool IsAmong(const AVInputFormat* format, const char* names) {
  return format != nullptr && av_match_list(format->name, names, ',') > 0;
}

// Null unless FFmpeg is confident.
const AVInputFormat* ProbeHead(std::string_view head) {
  ConfigureFfmpeg();
  std::array<unsigned char, kSignatureProbeBytes + AVPROBE_PADDING_SIZE> padded{};
  head.copy(reinterpret_cast<char*>(padded.data()), kSignatureProbeBytes);
  const AVProbeData data = {.filename = "", .buf = padded.data(), .buf_size = kSignatureProbeBytes};
  int score_to_beat = AVPROBE_SCORE_EXTENSION - 1;
  return av_probe_input_format2(&data, /*is_opened=*/1, &score_to_beat);
}

}  // namespace

Signature ProbeSignature(std::string_view head) {
  // FFmpeg looks behind an ID3v2 tag, which may be megabytes long, and does not report it.
  if (head.size() > 3 && head.starts_with("ID3") && head[3] >= 2 && head[3] <= 4) {
    return Signature::kOtherFile;
  }
  const AVInputFormat* format = ProbeHead(head);
  if (!IsAmong(format, kFormatsWithSignature)) return Signature::kNone;
  // Quiet µ-law is lower-case letters, and can spell the name of an MP4 box, but not a small size.
  if (IsAmong(format, "mov") && !head.starts_with('\0')) return Signature::kNone;
  const bool streams = IsAmong(format, "wav") && !head.starts_with("RIFX");
  return streams ? Signature::kWav : Signature::kOtherFile;
}

std::optional<Signature> StreamProbe::Add(std::string& chunk, bool flush) {
  if (!head_.empty()) chunk.insert(0, std::exchange(head_, {}));
  if (chunk.empty()) return std::nullopt;
  const Signature signature = ProbeSignature(chunk);
  if (signature != Signature::kNone || flush || chunk.size() >= kSignatureProbeBytes)
    return signature;
  head_.swap(chunk);
  return std::nullopt;
}

bool MayNeedSeeking(std::string_view head) { return IsAmong(ProbeHead(head), "caf,mov"); }

const AVInputFormat* ProbeFormat(AVIOContext& io) {
  ConfigureFfmpeg();
  const AVInputFormat* format = nullptr;
  const int score = av_probe_input_buffer2(&io, &format, "", nullptr, 0, 0);
  return score >= kLeastProbeScore && IsAmong(format, SupportedFormats().c_str()) ? format
                                                                                  : nullptr;
}

std::string SupportedFormats() { return absl::StrCat(kFormatsWithSignature, ",", kOtherFormats); }

}  // namespace parley::media
