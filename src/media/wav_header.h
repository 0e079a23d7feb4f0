// The one reader of uncompressed WAV, for files and streams alike. It is not a library's, because
// FFmpeg and libsndfile pull their input and block for it, while a stream's chunks are pushed, cut
// anywhere, and must be answered at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/errors.h"
#include "media/pcm.h"

namespace parley::media {

// The lengths are as declared, so they may be placeholders.
struct WavHeader {
  PcmFormat format;
  bool big_endian = false;  // RIFX
  bool rf64 = false;
  uint32_t block_align = 0;
  uint32_t riff_bytes = 0;  // of the file, less its first 8
  uint32_t data_bytes = 0;
  uint64_t riff_bytes_64 = 0;  // RF64 declares its lengths in these two
  uint64_t data_bytes_64 = 0;
  int64_t data_offset = 0;  // of the first sample
};

// Parses a header from pieces of any size, and buffers only the fields that it needs.
class WavHeaderParser {
 public:
  static constexpr size_t kSignatureBytes = 12;
  // Of each chunk before the samples, such as one of tags.
  static constexpr uint32_t kMaxChunkBytes = 16 << 20;

  // Whether a WAV file can start with these bytes, which may be fewer than kSignatureBytes.
  static bool MayStartWith(std::string_view bytes);

  // `signature` is the first kSignatureBytes of the file.
  explicit WavHeaderParser(std::string_view signature);

  // Removes what belongs to the header from the front of `bytes`. Fails for compressed audio too.
  absl::Status Parse(std::string_view& bytes);

  // Expects a chunk next, at this offset in the file. May follow a failure.
  void ResumeAt(int64_t offset);

  bool done() const { return done_; }
  const WavHeader& header() const { return header_; }

 private:
  absl::Status ParseChunk();
  absl::Status ParseFormat();
  uint64_t NumberAt(size_t offset, size_t width) const;

  WavHeader header_;
  std::string chunk_;  // the start of the current chunk
  size_t wanted_ = 0;  // how much of it is needed
  uint64_t skip_ = 0;  // what is left of the previous one
  bool done_ = false;
};

template <typename... Pieces>
absl::Status BadWavHeader(const Pieces&... pieces) {
  return Invalid("the audio's WAV header ", pieces...);
}

}  // namespace parley::media
