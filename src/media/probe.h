// Recognises audio formats by their content, with FFmpeg's probes, for files and streams alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

struct AVInputFormat;
struct AVIOContext;

namespace parley::media {

// Enough for every signature. Fewer bytes do for some.
inline constexpr size_t kSignatureProbeBytes = 64;
// Enough for the run of frames that tells a format without a signature from samples.
inline constexpr size_t kSyncProbeBytes = 16 << 10;

// Which of the two is needed for what starts with these bytes. Samples seldom need the second.
size_t ProbeBytesNeeded(std::string_view head);

enum class Signature {
  kNone,
  kWav,        // little-endian, so a PcmStream can decode it as it arrives
  kOtherFile,  // needs an AudioReader
};

// Tells a file from raw samples by its first bytes. A format that has only sync words, such as MP3
// without an ID3 tag, must start with one.
Signature ProbeSignature(std::string_view head);

// The format's usual name, such as "FLAC". Empty where ProbeSignature gives kNone.
std::string ProbeFormatName(std::string_view head);

// The whole length of the ID3v2 tag with which these bytes start, or 0.
int64_t Id3TagBytes(std::string_view head);

// ProbeSignature for a stream, whose first chunks may be too short for it.
class StreamProbe {
 public:
  // While it is too early to tell, keeps the bytes, leaves `chunk` empty and returns nothing.
  // Then it puts the kept bytes back in front of `chunk`. `flush` decides with what there is.
  std::optional<Signature> Add(std::string& chunk, bool flush);

 private:
  std::string head_;
};

// Whether the file may keep its index behind the audio, as MP4 and CAF may.
bool MayNeedSeeking(std::string_view head);

// Reads as much as it needs to name the format, sync words included. Null unless it is supported.
const AVInputFormat* ProbeFormat(AVIOContext& io);

// FFmpeg's names for the supported formats, separated by commas.
std::string SupportedFormats();

}  // namespace parley::media
