#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "media/audio_reader.h"
#include "media/encoding_check.h"
#include "media/pcm_stream.h"
#include "media/probe.h"
#include "serving/recognition.h"

namespace parley::serving {

// Turns the audio of one sequence's requests into slices of samples. Not thread-safe.
class AudioInput {
 public:
  // `sample_rate` holds unless the audio has a header.
  AudioInput(const StreamSetup& setup, int sample_rate, size_t max_file_bytes);

  // Takes the audio of the next request. Quick. The pieces of an encoded file are gathered
  // until a request ends the sequence or finalizes.
  absl::Status Take(Recognition::Audio audio, bool last, bool finalize);

  // Gives the next slice of that audio, which may be empty. Call it at least once after Take.
  absl::Status Read(std::vector<float>& samples);
  bool exhausted() const { return unread_.empty() && !file_due_; }

  // The length of raw audio that is yet to be taken.
  double SecondsOf(const Recognition::Audio& audio) const;

  // The bytes that Park would move from memory to the disk.
  size_t held_bytes() const;
  // Between Take and Read. It and the next Read block. `file` must be new, and may go unused.
  absl::Status Park(std::shared_ptr<Upload> file);

  // Reading a file is work for a worker thread.
  bool file_due() const { return file_due_; }
  bool is_file() const { return kind_ == Kind::kFile; }
  // The latest slice's rate.
  int sample_rate() const { return sample_rate_; }
  std::vector<std::string>& warnings() { return warnings_; }

 private:
  enum class Kind { kUndecided, kPcm, kFile };

  absl::Status TakeFilePiece(std::string data);
  absl::Status Unpark();
  absl::Status ReadPcm(std::vector<float>& samples);
  absl::StatusOr<media::AudioReader> OpenFile();
  absl::Status ReadFile(std::vector<float>& samples);
  absl::StatusOr<std::vector<float>> ReadOnlyChannel();

  const std::string field_;  // names the audio in errors
  const std::string_view samples_field_;
  const size_t max_file_bytes_;
  const int track_;
  const int only_channel_;
  int sample_rate_;
  Kind kind_;
  bool last_ = false;
  bool finalize_ = false;
  std::vector<std::string> warnings_;

  std::vector<float> samples_;
  std::shared_ptr<Upload> parked_;  // instead of samples_ or pcm_bytes_, or before file_bytes_
  bool parked_samples_ = false;

  media::StreamProbe probe_;  // while the kind is undecided
  media::PcmStream pcm_;
  media::EncodingCheck check_{pcm_.format()};
  std::string pcm_bytes_;
  std::string_view unread_;  // of pcm_bytes_

  std::string file_bytes_;
  std::shared_ptr<Upload> upload_;  // instead of file_bytes_
  bool file_due_ = false;
  std::optional<media::AudioReader> file_;
};

}  // namespace parley::serving
