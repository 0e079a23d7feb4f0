#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "media/byte_source.h"

namespace parley::media {

// One of several files that were joined end to end, as a source that ends where the next begins. It
// finds the joins of FLAC, MP3, Ogg and WAV, at which FFmpeg stops or reports damage. Any other
// format is one part. Failures to read are in the status of `whole`, which must outlive this.
class FilePart final : public ByteSource {
 public:
  FilePart(ByteSource& whole, int64_t start);

  size_t ReadSome(int64_t offset, std::span<char> out) override;
  // Unknown for FLAC, MP3 and Ogg, so that they are read in order and searched in the same pass.
  std::optional<int64_t> size() const override;

  // Where in `whole` the latest read ended.
  int64_t position() const { return position_; }
  // Where in `whole` the next part starts, if there is one. Reads on to find out.
  std::optional<int64_t> FindNext();

 private:
  void SearchUpTo(int64_t offset);
  void Search(int64_t offset, std::string_view bytes);
  // `head` starts with the magic.
  bool StartsFile(int64_t offset, std::string_view head);

  ByteSource& whole_;
  const int64_t start_;
  int64_t position_;
  std::string_view magic_;
  // A join may lie between these two.
  int64_t search_from_ = 0;
  int64_t search_end_ = 0;
  std::optional<int64_t> end_;
  int64_t tags_end_ = 0;   // of the ID3v2 tags with which an MP3 starts
  bool has_data_ = false;  // an Ogg page has followed those that begin its streams
};

}  // namespace parley::media
