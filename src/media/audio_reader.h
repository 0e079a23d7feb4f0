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
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "media/byte_source.h"
#include "media/decoder.h"

namespace parley::media {

// The format is recognised by content. Errors and warnings start with the recording's name. Opening
// and reading wait for a pipe. Not thread-safe.
class AudioReader {
 public:
  // With `raw`, the bytes are samples of that format, unless they start with a file's signature.
  static absl::StatusOr<AudioReader> OpenFile(const std::filesystem::path& path,
                                              std::optional<PcmFormat> raw = {});
  // Leaves the descriptor open.
  static absl::StatusOr<AudioReader> OpenDescriptor(int fd, std::string name,
                                                    std::optional<PcmFormat> raw = {});
  static absl::StatusOr<AudioReader> OpenBytes(std::string bytes, std::string name);

  int sample_rate() const { return decoder_->format().sample_rate; }
  int channels() const { return decoder_->format().channels; }

  // The next `frames` samples, or fewer at the end. They are finite, and in the 16-bit range
  // (±32768). ReadMixed averages the channels; ReadSeparate gives a vector for each.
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
                                          std::string name, std::optional<PcmFormat> raw = {});
  absl::Status OpenDecoder(std::optional<PcmFormat> raw);
  absl::Status Read(size_t frames, absl::FunctionRef<void(std::span<const float>)> take);
  absl::Status DecodePiece();

  std::string name_;
  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<AudioDecoder> decoder_;
  std::vector<float> piece_;  // interleaved
  size_t piece_used_ = 0;
  int64_t frames_read_ = 0;
  bool ended_ = false;
  absl::Status failure_;
  std::vector<std::string> warnings_;
};

}  // namespace parley::media
