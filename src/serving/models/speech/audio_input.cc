#include "serving/models/speech/audio_input.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "serving/upload.h"

namespace parley::serving {
namespace {

constexpr size_t kPcmSliceBytes = 1 << 20;
// Decoding this many samples holds a worker for a few milliseconds.
constexpr size_t kFileSliceSamples = 1 << 16;

}  // namespace

AudioInput::AudioInput(const StreamSetup& setup, int sample_rate, size_t max_file_bytes)
    : field_(setup.audio_field),
      samples_field_(setup.samples_field),
      max_file_bytes_(max_file_bytes),
      track_(setup.track),
      only_channel_(setup.only_channel),
      sample_rate_(sample_rate),
      kind_(setup.pcm_encoding ? Kind::kPcm : Kind::kUndecided),
      warnings_(setup.warnings),
      pcm_({.encoding = setup.pcm_encoding.value_or(PcmEncoding::kS16),
            .sample_rate = sample_rate,
            .channels = setup.channels}) {
  if (setup.is_file) kind_ = Kind::kFile;
}

absl::Status AudioInput::Take(Recognition::Audio audio, bool last, bool finalize) {
  unread_ = {};
  samples_.clear();
  file_.reset();
  upload_.reset();
  if (!is_file()) parked_.reset();
  file_due_ = false;
  last_ = last;
  finalize_ = finalize;

  if (auto* upload = std::get_if<std::shared_ptr<Upload>>(&audio)) {
    upload_ = std::move(*upload);
    kind_ = Kind::kFile;
    file_due_ = true;
    return absl::OkStatus();
  }
  if (auto* samples = std::get_if<std::vector<float>>(&audio)) {
    if (is_file())
      return Invalid("this stream's encoding is file; send ", field_, ", not ", samples_field_);
    samples_ = std::move(*samples);
    return absl::OkStatus();
  }
  auto& bytes = std::get<std::string>(audio);
  if (kind_ == Kind::kUndecided) {
    if (const auto signature = probe_.Add(bytes, last || finalize)) {
      kind_ = signature == media::Signature::kOtherFile ? Kind::kFile : Kind::kPcm;
    }
  }
  if (is_file()) {
    PARLEY_RETURN_IF_ERROR(TakeFilePiece(std::move(bytes)));
  } else {
    pcm_bytes_ = std::move(bytes);
    unread_ = pcm_bytes_;
  }
  file_due_ = is_file() && (!file_bytes_.empty() || parked_ != nullptr) && (last || finalize);
  return absl::OkStatus();
}

absl::Status AudioInput::TakeFilePiece(std::string data) {
  if ((parked_ ? parked_->size() : 0) + file_bytes_.size() + data.size() > max_file_bytes_) {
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

double AudioInput::SecondsOf(const Recognition::Audio& audio) const {
  double frames = 0;
  if (const auto* samples = std::get_if<std::vector<float>>(&audio)) frames = samples->size();
  if (const auto* bytes = std::get_if<std::string>(&audio))
    frames = static_cast<double>(bytes->size()) / media::FrameBytes(pcm_.format());
  return frames / sample_rate_;
}

size_t AudioInput::held_bytes() const {
  return file_bytes_.size() + unread_.size() + samples_.size() * sizeof(float);
}

absl::Status AudioInput::Park(std::shared_ptr<Upload> file) {
  if (held_bytes() == 0) return absl::OkStatus();
  if (parked_ == nullptr) parked_ = std::move(file);
  parked_samples_ = !samples_.empty();
  const std::string_view samples(reinterpret_cast<const char*>(samples_.data()),
                                 samples_.size() * sizeof(float));
  PARLEY_RETURN_IF_ERROR(parked_->Append(is_file()         ? file_bytes_
                                         : parked_samples_ ? samples
                                                           : unread_));
  unread_ = {};
  std::string().swap(file_bytes_);
  std::string().swap(pcm_bytes_);
  samples_ = std::vector<float>();
  return absl::OkStatus();
}

absl::Status AudioInput::Unpark() {
  const std::shared_ptr<Upload> file = std::exchange(parked_, nullptr);
  if (parked_samples_) {
    samples_.resize(file->size() / sizeof(float));
    return file->ReadAll(samples_.data());
  }
  pcm_bytes_.resize(file->size());
  unread_ = pcm_bytes_;
  return file->ReadAll(pcm_bytes_.data());
}

absl::Status AudioInput::Read(std::vector<float>& samples) {
  if (file_due_) return Blame(field_, ReadFile(samples));
  if (parked_ != nullptr && !is_file()) PARLEY_RETURN_IF_ERROR(Unpark());
  samples = std::exchange(samples_, {});
  return kind_ == Kind::kPcm ? ReadPcm(samples) : absl::OkStatus();
}

absl::Status AudioInput::ReadPcm(std::vector<float>& samples) {
  const std::string_view slice = unread_.substr(0, kPcmSliceBytes);
  unread_.remove_prefix(slice.size());
  const bool last = last_ && unread_.empty();
  absl::Status status = check_.Add(slice, last || (finalize_ && unread_.empty()));
  if (status.ok()) status = pcm_.Decode(slice, last, samples);
  if (!status.ok() || unread_.empty()) {
    unread_ = {};
    std::string().swap(pcm_bytes_);
  }
  PARLEY_RETURN_IF_ERROR(status);
  sample_rate_ = pcm_.format().sample_rate;
  if (const auto warning = last ? check_.warning() : std::nullopt) warnings_.push_back(*warning);
  if (last && pcm_.held_bytes() > 0) {
    warnings_.emplace_back("the audio ends within a sample; check the parameter encoding");
  }
  return absl::OkStatus();
}

absl::StatusOr<media::AudioReader> AudioInput::OpenFile() {
  const ReadOptions options = {.track = track_};
  if (parked_ != nullptr) {
    PARLEY_RETURN_IF_ERROR(Park(nullptr));
    upload_ = std::exchange(parked_, nullptr);
  }
  if (upload_ != nullptr)
    return media::AudioReader::OpenDescriptor(upload_->Rewind(), field_, options);
  return media::AudioReader::OpenBytes(std::exchange(file_bytes_, {}), field_, options);
}

absl::Status AudioInput::ReadFile(std::vector<float>& samples) {
  if (!file_) {
    PARLEY_ASSIGN_OR_RETURN(file_, OpenFile());
    sample_rate_ = file_->sample_rate();
  }
  PARLEY_ASSIGN_OR_RETURN(
      samples, only_channel_ > 0 ? ReadOnlyChannel() : file_->ReadMixed(kFileSliceSamples));
  if (file_->ended()) {
    warnings_.insert(warnings_.end(), file_->warnings().begin(), file_->warnings().end());
    if (upload_ != nullptr) upload_->Describe(file_->seconds_read(), file_->channels());
    file_.reset();
    file_due_ = false;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> AudioInput::ReadOnlyChannel() {
  PARLEY_ASSIGN_OR_RETURN(auto channels, file_->ReadSeparate(kFileSliceSamples));
  return std::move(channels.at(only_channel_ - 1));
}

}  // namespace parley::serving
