// Reads a recording piece by piece, in memory that does not grow with its length.
//
//   PARLEY_ASSIGN_OR_RETURN(AudioReader reader, AudioReader::OpenFile("call.mp3"));
//   while (!reader.ended()) {
//     PARLEY_ASSIGN_OR_RETURN(std::vector<float> second, reader.ReadMixed(reader.sample_rate()));
//   }
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "media/byte_source.h"
#include "media/decoder.h"
#include "media/file_part.h"
#include "media/mixer.h"
#include "media/timeline.h"
#include "parley/audio.h"

namespace parley::media {

// The format is recognised by content. Samples lie at the container's times, with silence in its
// gaps, and files that were joined are read one after the other. Errors and warnings start with the
// recording's name. Opening and reading wait for a pipe. Not thread-safe.
class AudioReader {
 public:
  static absl::StatusOr<AudioReader> OpenFile(const std::filesystem::path& path,
                                              const ReadOptions& options = {});
  // Leaves the descriptor open.
  static absl::StatusOr<AudioReader> OpenDescriptor(int fd, std::string name,
                                                    const ReadOptions& options = {});
  static absl::StatusOr<AudioReader> OpenBytes(std::string bytes, std::string name,
                                               const ReadOptions& options = {});

  int sample_rate() const { return format_.sample_rate; }
  int channels() const { return format_.channels; }

  // The next `frames` samples, or fewer at the end. They are finite, and in the 16-bit range
  // (±32768). ReadMixed gives what a Mixer makes of the channels; ReadSeparate gives a vector for
  // each.
  absl::StatusOr<std::vector<float>> ReadMixed(size_t frames);
  absl::StatusOr<std::vector<std::vector<float>>> ReadSeparate(size_t frames);

  // True once a read has given fewer samples than it was asked for.
  bool ended() const { return ended_; }
  double seconds_read() const { return static_cast<double>(frames_read_) / sample_rate(); }
  // A rough share of the file, for a progress bar. 0 for a pipe.
  double fraction_read() const { return source_->fraction_read(); }

  // Complete once ended. A file that is cut off gives the samples that it has, and a warning.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  AudioReader() = default;
  static absl::StatusOr<AudioReader> Open(absl::StatusOr<std::unique_ptr<ByteSource>> source,
                                          std::string name, const ReadOptions& options);
  absl::Status OpenDecoder(const ReadOptions& options);
  absl::Status OpenTrack(const ReadOptions& options);
  absl::Status Spool();
  bool OpenNextPart();
  void Warn(std::string_view text);
  absl::Status Read(size_t frames, absl::FunctionRef<void(std::span<const float>)> take);
  absl::Status DecodePiece();

  std::string name_;
  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<FilePart> part_;  // of source_; null for raw samples
  std::unique_ptr<AudioDecoder> decoder_;
  int track_ = 0;
  AudioFormat format_;
  Timeline timeline_;
  Mixer mixer_;
  size_t silence_ = 0;        // frames that are due before the piece
  std::vector<float> piece_;  // interleaved
  size_t piece_used_ = 0;
  int64_t frames_read_ = 0;
  bool incomplete_ = false;
  bool ended_ = false;
  absl::Status failure_;
  std::vector<std::string> warnings_;
};

}  // namespace parley::media
