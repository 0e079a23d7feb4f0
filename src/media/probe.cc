#include "media/probe.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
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

// Null unless FFmpeg's score for the first `size` bytes, padded with zeros, is at least `score`.
const AVInputFormat* Probe(std::string_view head, size_t size, int score) {
  ConfigureFfmpeg();
  std::vector<unsigned char> padded(size + AVPROBE_PADDING_SIZE);
  head.copy(reinterpret_cast<char*>(padded.data()), size);
  const AVProbeData data = {
      .filename = "", .buf = padded.data(), .buf_size = static_cast<int>(size)};
  int score_to_beat = score - 1;
  return av_probe_input_format2(&data, /*is_opened=*/1, &score_to_beat);
}

const AVInputFormat* ProbeHead(std::string_view head) {
  return Probe(head, kSignatureProbeBytes, AVPROBE_SCORE_EXTENSION);
}

// Whether one of kOtherFormats may start so.
bool StartsWithSync(std::string_view head) {
  using namespace std::string_view_literals;
  if (head.size() < 4) return false;
  // MPEG audio and ADTS. Layer I is left out, since its sync word is the sample -1.
  if (head[0] == '\xFF') return (head[1] & 0xE0) == 0xE0 && (head[1] & 6) != 6;
  // AC-3, DTS, FLV, a program stream, and the first table of a transport stream.
  constexpr std::array kStarts = {"\x0B\x77"sv, "\x7F\xFE\x80\x01"sv, "FLV"sv, "\0\0\1\xBA"sv,
                                  "\x47\x40"sv};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return head.starts_with(start); });
}

// Its bytes are all near 0x7F or 0xFF, so it abounds in sync words.
bool IsQuietMulaw(std::string_view bytes) {
  const auto loud = std::ranges::count_if(bytes, [](char byte) { return (byte & 0x40) == 0; });
  return loud < std::ssize(bytes) / 100;
}

// FFmpeg's name for the format. Empty for samples.
std::string_view Recognize(std::string_view head) {
  // FFmpeg looks behind an ID3v2 tag, which may be megabytes long, and does not report it.
  if (Id3TagBytes(head) > 0) return "mp3";
  if (StartsWithSync(head)) {
    const size_t size = std::min(head.size(), kSyncProbeBytes);
    // Only a run of frames from the first byte on scores this much.
    const AVInputFormat* format = Probe(head, size, AVPROBE_SCORE_EXTENSION + 1);
    if (IsAmong(format, kOtherFormats) && !IsQuietMulaw(head.substr(0, size))) return format->name;
  }
  const AVInputFormat* format = ProbeHead(head);
  if (!IsAmong(format, kFormatsWithSignature)) return "";
  // Quiet µ-law is lower-case letters, and can spell the name of an MP4 box, but not a small size.
  return IsAmong(format, "mov") && !head.starts_with('\0') ? "" : format->name;
}

}  // namespace

size_t ProbeBytesNeeded(std::string_view head) {
  return StartsWithSync(head) ? kSyncProbeBytes : kSignatureProbeBytes;
}

Signature ProbeSignature(std::string_view head) {
  const std::string_view format = Recognize(head);
  if (format.empty()) return Signature::kNone;
  return format == "wav" && !head.starts_with("RIFX") ? Signature::kWav : Signature::kOtherFile;
}

std::string ProbeFormatName(std::string_view head) {
  const std::string_view format = Recognize(head);
  if (format.starts_with("matroska")) return "WebM or Matroska";
  if (format.starts_with("mov")) return "MP4";
  return format == "ogg" ? "Ogg" : absl::AsciiStrToUpper(format);
}

int64_t Id3TagBytes(std::string_view head) {
  constexpr size_t kHeaderBytes = 10;  // a footer is as long
  constexpr int kHasFooter = 0x10;
  if (head.size() < kHeaderBytes || !head.starts_with("ID3") || head[3] < 2 || head[3] > 4 ||
      head[4] != 0) {
    return 0;
  }
  int64_t length = 0;
  for (const uint8_t byte : head.substr(6, 4)) {
    if (byte >= 0x80) return 0;
    length = length << 7 | byte;
  }
  return length + kHeaderBytes * ((head[5] & kHasFooter) != 0 ? 2 : 1);
}

std::optional<Signature> StreamProbe::Add(std::string& chunk, bool flush) {
  if (!head_.empty()) chunk.insert(0, std::exchange(head_, {}));
  if (chunk.empty()) return std::nullopt;
  const bool enough = flush || chunk.size() >= ProbeBytesNeeded(chunk);
  if (enough || chunk.size() < kSignatureProbeBytes) {
    const Signature signature = ProbeSignature(chunk);
    if (enough || signature != Signature::kNone) return signature;
  }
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
