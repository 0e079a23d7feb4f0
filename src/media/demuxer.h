#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "media/byte_source.h"
#include "media/unsized_header.h"

struct AVFormatContext;
struct AVIOContext;
struct AVPacket;
struct AVStream;

namespace parley::media {

// The packets of a container's main audio track, through FFmpeg. It reads the source and nothing
// else: no playlist, no address and no other file. Not thread-safe.
class Demuxer {
 public:
  explicit Demuxer(ByteSource& source)
      : source_(source), unsized_header_(FindUnsizedHeader(source)) {}
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer();

  // Reads the header. The other calls need it to succeed.
  absl::Status Open();
  const AVStream& track() const { return *track_; }

  // False at the end.
  bool Read(AVPacket& packet);

  // After the end: whether the container was damaged, or ended before it said it would.
  bool Incomplete() const;

 private:
  absl::Status ChooseTrack();
  bool LacksLastOggPage() const;
  static int ReadBytes(void* context, uint8_t* out, int count);
  static int64_t Seek(void* context, int64_t offset, int whence);

  ByteSource& source_;
  const std::optional<UnsizedHeader> unsized_header_;
  int64_t position_ = 0;
  AVIOContext* io_ = nullptr;
  AVFormatContext* container_ = nullptr;
  AVStream* track_ = nullptr;
  std::optional<double> declared_seconds_;
  double seconds_read_ = 0;
  bool damaged_ = false;
};

}  // namespace parley::media
