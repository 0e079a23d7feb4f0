#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "media/byte_source.h"
#include "media/decoder.h"
#include "media/unsized_header.h"

struct AVFormatContext;
struct AVIOContext;
struct AVPacket;
struct AVStream;

namespace parley::media {

// The packets of one of a container's sound tracks, through FFmpeg. It reads the source and nothing
// else: no playlist, no address and no other file. Not thread-safe.
class Demuxer {
 public:
  explicit Demuxer(ByteSource& source)
      : source_(source), unsized_header_(FindUnsizedHeader(source)) {}
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer();

  // Reads the header, and picks a track: from 1, or 0 for the main one. The other calls need it to
  // succeed.
  absl::Status Open(int track, Tracks& tracks);
  const AVStream& track() const { return *track_; }

  // Whether the container stores times. Otherwise FFmpeg makes them up from the packets' lengths.
  bool has_timestamps() const;
  // The earliest time of the picture and the other sound tracks, in seconds. It is known once the
  // track's first packet has been read, since packets are stored in the order of time.
  std::optional<double> others_start() const { return others_start_; }

  // False at the end.
  bool Read(AVPacket& packet);

  // After the end: whether the container was damaged, or ended before it said it would.
  bool Incomplete() const;

 private:
  absl::Status ChooseTrack(int track, Tracks& tracks);
  void WatchOtherStreams();
  void NoteStart(double seconds);
  bool LacksLastOggPage() const;
  static int ReadBytes(void* context, uint8_t* out, int count);
  static int64_t Seek(void* context, int64_t offset, int whence);

  ByteSource& source_;
  const std::optional<UnsizedHeader> unsized_header_;
  int64_t position_ = 0;
  AVIOContext* io_ = nullptr;
  AVFormatContext* container_ = nullptr;
  AVStream* track_ = nullptr;
  std::vector<AVStream*> unstarted_;  // the other streams whose first packet is awaited
  std::optional<double> others_start_;
  bool reads_all_ = false;  // the declared length is that of the longest stream
  std::optional<double> declared_seconds_;
  double seconds_read_ = 0;
  bool damaged_ = false;
};

}  // namespace parley::media
