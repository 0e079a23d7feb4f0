#include "cli/common/engine_flags.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/common/fetch.h"
#include "devices/devices.h"
#include "parley/workers.h"

namespace parley::cli {

void EngineFlags::AddCommonTo(std::vector<Flag>& flags) {
  flags.push_back({.name = "--threads",
                   .help = "Worker threads (default: one for each CPU, within a container's quota)",
                   .value = &threads_,
                   .value_name = "N",
                   .range = {{1, kMaxWorkerThreads}}});
  flags.push_back({.name = "--device",
                   .help = absl::StrCat("Where models compute: ", kDeviceNames),
                   .value = &device_,
                   .value_name = "DEVICE"});
  flags.push_back({.name = "--precision",
                   .help = "The number format of the network's weights",
                   .value = &precision_,
                   .choices = {"auto", "fp32", "int8", "int4", "fp16"}});
}

void EngineFlags::AddTo(std::vector<Flag>& flags) {
  AddCommonTo(flags);
  flags.push_back({.name = "--beam",
                   .help = "A Kaldi model's search beam (default: the model's)",
                   .value = &beam_,
                   .value_name = "COST",
                   .range = {{0.1, 1000}}});
  flags.push_back({.name = "--lattice-beam",
                   .help = "The lattice beam (default: the model's)",
                   .value = &lattice_beam_,
                   .value_name = "COST",
                   .range = {{0.1, 1000}}});
  flags.push_back({.name = "--max-active",
                   .help = "The most search states a frame (default: the model's)",
                   .value = &max_active_,
                   .value_name = "N",
                   .range = {{2, 10'000'000}}});
  flags.push_back({.name = "--second-pass",
                   .help = "A Whisper model that gives a Kaldi model's final results",
                   .value = &second_pass_,
                   .value_name = "SOURCE"});
}

absl::Status EngineFlags::Apply() const {
  if (!DeviceNamed(device_))
    return WrongUse(absl::StrCat("--device is \"", device_, "\"; use ", kDeviceNames));
  if (threads_) PARLEY_RETURN_IF_ERROR(SetWorkerThreads(*threads_));
  return OpenDevice(device()).status();
}

DeviceId EngineFlags::device() const { return DeviceNamed(device_).value_or(DeviceId()); }

Precision EngineFlags::precision() const {
  return PrecisionNamed(precision_).value_or(Precision::kAuto);
}

bool EngineFlags::tunes_recognizer() const {
  return precision() != Precision::kAuto || device_ != "cpu" || tunes_kaldi();
}

bool EngineFlags::tunes_kaldi() const {
  return beam_ || lattice_beam_ || max_active_ || !second_pass_.empty();
}

absl::StatusOr<RecognizerOptions> EngineFlags::FetchRecognizerOptions() const {
  RecognizerOptions options;
  options.precision = precision();
  options.device = device();
  if (beam_) options.kaldi_options["beam"] = absl::StrCat(*beam_);
  if (lattice_beam_) options.kaldi_options["lattice-beam"] = absl::StrCat(*lattice_beam_);
  if (max_active_) options.kaldi_options["max-active"] = absl::StrCat(*max_active_);
  if (!second_pass_.empty()) {
    PARLEY_ASSIGN_OR_RETURN(options.second_pass, FetchModel(second_pass_));
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Recognizer>> LoadRecognizer(std::string_view source,
                                                           const RecognizerOptions& options) {
  PARLEY_ASSIGN_OR_RETURN(const std::filesystem::path folder, FetchModel(source));
  PARLEY_ASSIGN_OR_RETURN(auto recognizer, Recognizer::Load(folder, options));
  for (const std::string& note : recognizer->info().notes) {
    LogInfo(absl::StrCat(source, ": ", note));
  }
  return recognizer;
}

}  // namespace parley::cli
