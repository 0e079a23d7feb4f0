// Audio files, and the sound of videos. Formats are recognised by content.
//
//   auto audio = parley::ReadAudio(parley::Recording::File("talk.mp4"), {}, 16000);
//
// The functions are thread-safe, and work on the calling thread.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/pcm.h"

namespace parley {

struct Audio {
  static constexpr size_t kMaxSamples = size_t{1} << 30;  // that ReadAudio gives

  int sample_rate = 0;
  std::vector<float> samples;  // mono, in the 16-bit range (±32768)
  std::vector<std::string> warnings;
};

struct Recording {
  struct Descriptor {
    int fd = -1;  // which is read from its position, and left open
  };

  static Recording File(const std::filesystem::path& path) { return {path, path.string()}; }
  static Recording Bytes(std::string file) { return {std::move(file), "the audio"}; }
  static Recording Samples(Audio audio) { return {std::move(audio), "the audio"}; }

  std::variant<std::filesystem::path, Descriptor, std::string, Audio> content;
  std::string name;  // errors and warnings start with it
  // An error that is given instead of reading it, for a list that has bad entries.
  absl::Status status;
};

struct ReadOptions {
  // The bytes are samples of this format, unless they start as a file does.
  std::optional<PcmFormat> raw;
  // The sound track, from 1. By default the main one, or if that is silent, the first with sound.
  int track = 0;
  // A pipe's end must not be waited for, so its tracks are not searched for sound.
  bool live = false;
};

// The whole recording, with its channels mixed. A `sample_rate` of 0 keeps its own.
absl::StatusOr<Audio> ReadAudio(Recording recording, const ReadOptions& options = {},
                                int sample_rate = 0, const std::stop_token& stop = {});

// By the names of `--encoding`: pcm_s16le, pcm_f32le, mulaw or alaw.
absl::StatusOr<PcmEncoding> ParseEncoding(std::string_view name);

// Turns a live stream's bytes, cut anywhere, into mono samples of the 16-bit range. A WAV header at
// the start sets the encoding and the channels. Bytes that are plainly of another encoding or of
// another rate than the format's are INVALID_ARGUMENT. Not thread-safe.
class PcmDecoder {
 public:
  static std::unique_ptr<PcmDecoder> Create(PcmFormat format);

  virtual ~PcmDecoder() = default;

  virtual absl::StatusOr<std::vector<float>> Decode(std::string_view bytes, bool last) = 0;
};

// A file of the format with that extension: wav, mp3, opus, ogg, flac, aac, m4a or pcm.
absl::StatusOr<std::string> EncodeAudio(const Audio& audio, std::string_view format);

}  // namespace parley
