#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "media/audio_reader.h"
#include "media/pcm_stream.h"
#include "media/probe.h"
#include "serving/model.h"
#include "serving/models/speech/parameters.h"
#include "serving/request.h"

namespace parley::serving {

// Turns the input tensors of one sequence's requests into slices of samples. Not thread-safe.
class AudioInput {
 public:
  static std::vector<TensorSpec> Specs();

  // `sample_rate` holds unless the audio has a header.
  AudioInput(const StreamParameters& parameters, int sample_rate, size_t max_file_bytes);

  // Takes the audio out of the next request. Quick. The pieces of an encoded file are gathered
  // until a request ends the sequence or finalizes.
  absl::Status Take(Request& request, bool finalize);

  // Gives the next slice of that audio, which may be empty. Call it at least once after Take.
  absl::Status Read(std::vector<float>& samples);
  bool exhausted() const { return unread_.empty() && !file_due_; }

  // Reading a file is work for a worker thread.
  bool file_due() const { return file_due_; }
  bool is_file() const { return kind_ == Kind::kFile; }
  // Of the latest slice.
  int sample_rate() const { return sample_rate_; }
  std::vector<std::string>& warnings() { return warnings_; }

 private:
  enum class Kind { kUndecided, kPcm, kFile };

  absl::Status TakeWavData(const Tensor& data, const Tensor* count);
  absl::Status TakeFilePiece(std::string data);
  absl::Status ReadPcm(std::vector<float>& samples);
  absl::StatusOr<media::AudioReader> OpenFile();
  absl::Status ReadFile(std::vector<float>& samples);

  const size_t max_file_bytes_;
  int sample_rate_;
  Kind kind_;
  bool last_ = false;
  std::vector<std::string> warnings_;

  std::vector<float> wav_data_;

  media::StreamProbe probe_;  // while the kind is undecided
  media::PcmStream pcm_;
  std::string pcm_bytes_;
  std::string_view unread_;  // of pcm_bytes_

  std::string file_bytes_;
  std::shared_ptr<Upload> upload_;  // instead of those
  bool file_due_ = false;
  std::optional<media::AudioReader> file_;
};

}  // namespace parley::serving
