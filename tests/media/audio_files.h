// Makes audio files with the ffmpeg program, and reads them whole.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "media/audio_reader.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::media {

inline constexpr size_t kMaxBytes = 1 << 26;

struct Audio {
  int sample_rate = 0;
  int channels = 0;
  std::vector<float> samples;
  std::vector<std::string> warnings;
};

inline absl::StatusOr<Audio> Drain(absl::StatusOr<AudioReader> reader, size_t step = 4001) {
  if (!reader.ok()) return reader.status();
  Audio audio = {reader->sample_rate(), reader->channels()};
  while (!reader->ended()) {
    const auto piece = reader->ReadMixed(step);
    if (!piece.ok()) return piece.status();
    EXPECT_EQ(piece->size() < step, reader->ended());
    audio.samples.insert(audio.samples.end(), piece->begin(), piece->end());
  }
  audio.warnings = reader->warnings();
  return audio;
}

inline absl::StatusOr<Audio> FromBytes(std::string bytes) {
  return Drain(AudioReader::OpenBytes(std::move(bytes), "clip"));
}

using Pipe = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
// NOLINTNEXTLINE(bugprone-command-processor): the commands are the tests' own.
inline Pipe OutputOf(const std::string& command) { return {popen(command.c_str(), "r"), pclose}; }

inline absl::StatusOr<Audio> ThroughPipe(const std::filesystem::path& file) {
  const Pipe pipe = OutputOf(absl::StrCat("cat '", file.string(), "'"));
  return Drain(AudioReader::OpenDescriptor(fileno(pipe.get()), "pipe"), 777);
}

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Makes a file with the ffmpeg program, under a name that tells nothing about its format.
inline std::filesystem::path Ffmpeg(const test::TempDir& dir, const std::string& arguments) {
  std::filesystem::path file = dir.path() / "made";
  Pipe run = OutputOf(absl::StrCat("ffmpeg -nostdin -v error -y ", arguments, " ", file.string()));
  if (pclose(run.release()) != 0) throw std::runtime_error("ffmpeg failed: " + arguments);
  return file;
}

// The bytes of such a file.
inline std::string Encoded(const std::string& arguments) {
  const test::TempDir dir;
  return test::Must(ReadFile(Ffmpeg(dir, arguments), kMaxBytes));
}

// The sample recording: 8 s at 16 kHz, in the 16-bit range.
inline const std::vector<float>& Speech() {
  static const auto kAudio = test::Must(Drain(AudioReader::OpenFile("examples/sample.flac")));
  return kAudio.samples;
}

}  // namespace parley::media
