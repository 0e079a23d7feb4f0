#include "media/file_part.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <string>

#include "media/probe.h"
#include "media/wav_header.h"

namespace parley::media {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kFlac = "fLaC";
constexpr std::string_view kId3 = "ID3";
constexpr std::string_view kOgg = "OggS\0"sv;
constexpr std::string_view kRiff = "RIFF";
constexpr size_t kHeadBytes = 14;
constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

// The 12 sync bits and layer 0, which sets AAC apart from MP3.
bool StartsAdts(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\xFF' && (bytes[1] & 0xF6) == 0xF0;
}

}  // namespace

FilePart::FilePart(ByteSource& whole, int64_t start)
    : whole_(whole), start_(start), position_(start) {
  const std::string head = whole.Peek(start, kHeadBytes);
  if (head.size() < kHeadBytes) return;
  if (head.starts_with(kRiff)) {
    uint32_t length = 0;
    std::memcpy(&length, &head[kRiff.size()], sizeof(length));
    magic_ = kRiff;
    search_from_ = int64_t{length} + 8;
    search_end_ = search_from_ + 2;  // a byte of padding may come first
  } else if (head.starts_with(kOgg)) {
    magic_ = kOgg;
    search_end_ = kEndless;
  } else if (head.starts_with(kFlac)) {
    magic_ = kFlac;
    search_from_ = 1;
    search_end_ = kEndless;
  } else if (Id3TagBytes(head) > 0 || (head[0] == '\xFF' && !StartsAdts(head))) {
    magic_ = kId3;
    search_end_ = kEndless;
  }
}

size_t FilePart::ReadSome(int64_t offset, std::span<char> out) {
  if (offset < 0 || offset > kEndless / 2) return 0;
  SearchUpTo(offset);
  if (offset >= end_.value_or(kEndless)) return 0;
  const size_t read = whole_.ReadSome(start_ + offset, out);
  Search(offset, {out.data(), read});
  const int64_t count = std::min<int64_t>(read, end_.value_or(kEndless) - offset);
  if (count > 0) position_ = start_ + offset + count;
  return count;
}

std::optional<int64_t> FilePart::size() const {
  if (!whole_.size() || search_end_ == kEndless) return std::nullopt;
  return *whole_.size() - start_;
}

std::optional<int64_t> FilePart::FindNext() {
  SearchUpTo(kEndless);
  return end_ ? std::optional(start_ + *end_) : std::nullopt;
}

void FilePart::SearchUpTo(int64_t offset) {
  for (std::array<char, 1 << 14> block; search_from_ < std::min(offset, search_end_);) {
    const size_t count = whole_.ReadSome(start_ + search_from_, block);
    if (count == 0) return;
    Search(search_from_, {block.data(), count});
  }
}

void FilePart::Search(int64_t offset, std::string_view bytes) {
  if (search_from_ >= search_end_ || search_from_ < offset) return;
  const std::string_view range = bytes.substr(0, search_end_ - offset);
  for (size_t at = search_from_ - offset; (at = range.find(magic_[0], at)) != range.npos; ++at) {
    if (!magic_.starts_with(bytes.substr(at, magic_.size()))) continue;
    const int64_t found = offset + at;
    std::string head(bytes.substr(at, kHeadBytes));
    if (head.size() < kHeadBytes) head = whole_.Peek(start_ + found, kHeadBytes);
    if (head.size() == kHeadBytes && head.starts_with(magic_) && StartsFile(found, head)) {
      end_ = found;
      search_from_ = search_end_;
      return;
    }
  }
  search_from_ = std::max(search_from_, offset + std::ssize(bytes));
}

bool FilePart::StartsFile(int64_t offset, std::string_view head) {
  if (magic_ == kRiff) return WavHeaderParser::MayStartWith(head);
  // The first block is the stream's description, of 34 bytes (RFC 9639).
  if (magic_ == kFlac) return (head[4] & 0x7F) == 0 && head.substr(5, 3) == "\0\0\x22"sv;
  if (magic_ == kOgg) {
    // The flag of a stream's first page, and a granule position of 0 (RFC 3533).
    const bool begins_stream = head.substr(kOgg.size()) == "\2\0\0\0\0\0\0\0\0"sv;
    has_data_ |= !begins_stream;
    return begins_stream && has_data_;
  }
  const int64_t length = Id3TagBytes(head);
  if (offset == tags_end_) {
    tags_end_ += length;
    return false;
  }
  if (length == 0 || offset < tags_end_) return false;
  // AAC streams carry small tags between their frames, and FFmpeg skips those.
  return length > kPipeWindow / 2 || !StartsAdts(whole_.Peek(start_ + offset + length, 2));
}

}  // namespace parley::media
