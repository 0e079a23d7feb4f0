#include "serving/models/speech/audio_input.h"

#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "serving/upload.h"

namespace parley::serving {
namespace {

constexpr size_t kPcmSliceBytes = 1 << 20;
// Decoding this many holds a worker for a few milliseconds.
constexpr size_t kFileSliceSamples = 1 << 16;
constexpr size_t kLengthBytes = 4;  // in front of a BYTES element

}  // namespace

std::vector<TensorSpec> AudioInput::Specs() {
  return {{.name = "WAV_DATA", .type = DataType::kFp32, .dims = {-1}, .optional = true},
          {.name = "WAV_DATA_DIM", .type = DataType::kInt32, .dims = {1}, .optional = true},
          {.name = "AUDIO", .type = DataType::kBytes, .dims = {1}, .optional = true}};
}

AudioInput::AudioInput(const StreamParameters& parameters, int sample_rate, size_t max_file_bytes)
    : max_file_bytes_(max_file_bytes),
      sample_rate_(sample_rate),
      kind_(parameters.pcm_encoding ? Kind::kPcm : Kind::kUndecided),
      warnings_(parameters.warnings),
      pcm_({.encoding = parameters.pcm_encoding.value_or(media::PcmEncoding::kS16),
            .sample_rate = sample_rate}) {
  if (parameters.file_encoding) kind_ = Kind::kFile;
}

absl::Status AudioInput::Take(Request& request, bool finalize) {
  unread_ = {};
  wav_data_.clear();
  file_.reset();
  file_due_ = false;
  last_ = request.end;
  upload_ = std::move(request.upload);
  if (upload_ != nullptr) {
    kind_ = Kind::kFile;
    file_due_ = true;
    return absl::OkStatus();
  }

  const Tensor* wav_data = request.FindInput("WAV_DATA");
  const Tensor* audio = request.FindInput("AUDIO");
  if (audio != nullptr && request.inputs.size() > 1) {
    return absl::InvalidArgumentError("AUDIO goes instead of WAV_DATA and WAV_DATA_DIM; send one");
  }
  const bool only_closes = request.inputs.empty() && !request.start && (request.end || finalize);
  if (wav_data == nullptr && audio == nullptr && !only_closes) {
    return absl::InvalidArgumentError("the request has no audio; send the input WAV_DATA or AUDIO");
  }
  if (wav_data != nullptr) {
    if (is_file()) {
      return absl::InvalidArgumentError("this stream's encoding is file; send AUDIO, not WAV_DATA");
    }
    return TakeWavData(*wav_data, request.FindInput("WAV_DATA_DIM"));
  }
  std::string bytes = audio != nullptr ? std::move(request.inputs.front().data) : "";
  bytes.erase(0, kLengthBytes);
  if (kind_ == Kind::kUndecided) {
    if (const auto signature = probe_.Add(bytes, request.end || finalize)) {
      kind_ = signature == media::Signature::kOtherFile ? Kind::kFile : Kind::kPcm;
    }
  }
  if (is_file()) {
    PARLEY_RETURN_IF_ERROR(TakeFilePiece(std::move(bytes)));
  } else {
    pcm_bytes_ = std::move(bytes);
    unread_ = pcm_bytes_;
  }
  file_due_ = !file_bytes_.empty() && (request.end || finalize);
  return absl::OkStatus();
}

absl::Status AudioInput::TakeWavData(const Tensor& data, const Tensor* count) {
  size_t used = data.data.size() / sizeof(float);
  if (count != nullptr) {
    int32_t given = 0;
    std::memcpy(&given, count->data.data(), sizeof(given));
    if (given < 0 || std::cmp_greater(given, used)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "WAV_DATA_DIM is ", given, ", but must be from 0 to ", used, ", the size of WAV_DATA"));
    }
    used = given;
  }
  wav_data_.resize(used);
  if (used > 0) std::memcpy(wav_data_.data(), data.data.data(), used * sizeof(float));
  return absl::OkStatus();
}

absl::Status AudioInput::TakeFilePiece(std::string data) {
  if (file_bytes_.size() + data.size() > max_file_bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the file is larger than ", max_file_bytes_,
                     " bytes (--max-request-bytes); send it as raw audio, which has no limit"));
  }
  if (file_bytes_.empty()) {
    file_bytes_ = std::move(data);
  } else {
    file_bytes_ += data;
  }
  return absl::OkStatus();
}

absl::Status AudioInput::Read(std::vector<float>& samples) {
  if (file_due_) return ReadFile(samples);
  samples = std::exchange(wav_data_, {});
  return kind_ == Kind::kPcm ? ReadPcm(samples) : absl::OkStatus();
}

absl::Status AudioInput::ReadPcm(std::vector<float>& samples) {
  const std::string_view slice = unread_.substr(0, kPcmSliceBytes);
  unread_.remove_prefix(slice.size());
  const bool last = last_ && unread_.empty();
  const absl::Status status = pcm_.Decode(slice, last, samples);
  if (!status.ok() || unread_.empty()) {
    unread_ = {};
    std::string().swap(pcm_bytes_);
  }
  PARLEY_RETURN_IF_ERROR(status);
  sample_rate_ = pcm_.format().sample_rate;
  if (last && pcm_.held_bytes() > 0) {
    warnings_.emplace_back("the audio ends within a sample; check the parameter encoding");
  }
  return absl::OkStatus();
}

absl::StatusOr<media::AudioReader> AudioInput::OpenFile() {
  if (upload_ != nullptr) return media::AudioReader::OpenDescriptor(upload_->Rewind(), "file");
  return media::AudioReader::OpenBytes(std::exchange(file_bytes_, {}), "AUDIO");
}

absl::Status AudioInput::ReadFile(std::vector<float>& samples) {
  if (!file_) {
    PARLEY_ASSIGN_OR_RETURN(file_, OpenFile());
    sample_rate_ = file_->sample_rate();
  }
  PARLEY_ASSIGN_OR_RETURN(samples, file_->ReadMixed(kFileSliceSamples));
  if (file_->ended()) {
    warnings_.insert(warnings_.end(), file_->warnings().begin(), file_->warnings().end());
    if (upload_ != nullptr) upload_->set_seconds(file_->seconds_read());
    file_.reset();
    file_due_ = false;
  }
  return absl::OkStatus();
}

}  // namespace parley::serving
