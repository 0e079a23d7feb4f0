#include "serving/models/speech/kaldi_config.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/inner_path.h"
#include "base/quote.h"
#include "serving/config_parameters.h"
#include "serving/find_file.h"
#include "serving/triton/instance_group.h"
#include "serving/triton/signatures.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

// The declared tensors in their order, and then the others, which work but are not listed.
std::vector<TensorSpec> MergeTensors(std::string_view kind, const std::vector<TensorSpec>& declared,
                                     const std::vector<TensorSpec>& known, ConfigIssues& issues) {
  std::vector<TensorSpec> merged;
  for (const TensorSpec& tensor : declared) {
    // A config may spell the speech tensors in any letter case.
    const TensorSpec* usual = FindTensor(known, absl::AsciiStrToUpper(tensor.name));
    issues.CheckTensor(kind, tensor, usual, known);
    if (usual == nullptr) continue;
    const std::string field = absl::StrCat(kind, " ", usual->name);
    if (FindTensor(merged, usual->name)) issues.AddError(field, "declared twice", "declared once");
    const bool any_size = usual->dims[0] == -1;
    const int64_t size = tensor.dims.size() == 1 ? tensor.dims[0] : 0;
    if (size != -1 && (any_size ? size < 1 : size != 1)) {
      issues.AddError(field + ": dims", ShapeText(tensor.dims),
                      any_size ? "one size above 0, or [-1] for any" : "[1]");
    }
    merged.push_back(*usual);
    if (any_size) merged.back().dims = tensor.dims;
  }
  for (TensorSpec tensor : known) {
    tensor.listed = declared.empty();
    if (!FindTensor(merged, tensor.name)) merged.push_back(std::move(tensor));
  }
  return merged;
}

fs::path FindFile(const std::string& name, const std::string& value,
                  std::span<const fs::path> folders, ConfigIssues& issues) {
  const std::string field = "parameter " + name;
  if (value == "-" || value.starts_with('|') || value.ends_with('|')) {
    issues.AddError(field, Quote(value), "a file name; commands and pipes are not run");
    return {};
  }
  if (fs::path file = FindIn(folders, value); !file.empty()) return file;
  if (IsFile(value)) return value;
  issues.AddError(field, value.empty() ? "missing" : Quote(value),
                  "the name of a file that exists");
  return {};
}

std::optional<KaldiFiles> TakeFiles(ConfigParameters& parameters, std::span<const fs::path> folders,
                                    ConfigIssues& issues) {
  struct Part {
    std::string name;
    fs::path KaldiFiles::* member;
    std::string value;
  };
  std::vector<Part> parts = {{"config_filename", &KaldiFiles::config},
                             {"nnet3_rxfilename", &KaldiFiles::acoustic_model},
                             {"fst_rxfilename", &KaldiFiles::graph},
                             {"word_syms_rxfilename", &KaldiFiles::words},
                             {"lattice_postprocessor_rxfilename", &KaldiFiles::postprocessor}};
  for (Part& part : parts) part.value = parameters.Take(part.name).value_or("");
  if (std::ranges::all_of(parts, &std::string::empty, &Part::value)) return std::nullopt;
  if (parts.back().value.empty()) parts.pop_back();
  KaldiFiles files;
  for (const Part& part : parts) {
    files.*part.member = FindFile(part.name, part.value, folders, issues);
  }
  return files;
}

std::map<std::string, std::string> TakeSearchOptions(ConfigParameters& parameters) {
  std::map<std::string, std::string> options;
  const auto set = [&](const std::string& name, auto value) {
    if (value) options[absl::StrReplaceAll(name, {{"_", "-"}})] = absl::StrCat(*value);
  };
  for (const char* name : {"beam", "lattice_beam", "acoustic_scale"}) {
    set(name, parameters.TakePositive(name));
  }
  for (const char* name : {"max_active", "frame_subsampling_factor"}) {
    set(name, parameters.TakeInteger(name, 1));
  }
  return options;
}

void TakeGpuOptions(ConfigParameters& parameters, KaldiConfig& config, ConfigIssues& issues) {
  for (const char* name : {"main_q_capacity", "aux_q_capacity"}) {
    const std::optional<int> capacity = parameters.TakeInteger(name, -1);
    if (!capacity) continue;
    if (config.device.is_gpu()) {
      config.kaldi_options[absl::StrReplaceAll(name, {{"_", "-"}})] = absl::StrCat(*capacity);
    } else {
      issues.unused.emplace_back(name);
    }
  }
  const std::optional<std::string> choice = parameters.Take("use_tensor_cores");
  if (!choice) return;
  if (bool use = false; !config.device.is_gpu()) {
    issues.unused.emplace_back("use_tensor_cores");
  } else if (absl::SimpleAtob(*choice, &use)) {
    config.precision = use ? Precision::kFp16 : Precision::kFp32;
  } else {
    issues.AddError("parameter use_tensor_cores", Quote(*choice), "0 or 1");
  }
}

// A client may send a config, so the path cannot leave the model's folder.
fs::path TakeSecondPass(ConfigParameters& parameters, std::span<const fs::path> folders,
                        ConfigIssues& issues) {
  const std::string path = parameters.Take("second_pass").value_or("");
  if (path.empty()) return {};
  fs::path found = StaysInside(path) ? FindIn(folders, path, IsFolder) : fs::path();
  if (!found.empty()) return found;
  issues.AddError(
      "parameter second_pass", Quote(path),
      "a Parakeet or Whisper model's folder, or a link to one, within the model's folder");
  return {};
}

}  // namespace

void KaldiConfig::Complete(RecognizerOptions& options) const {
  options.kaldi_options.insert(kaldi_options.begin(), kaldi_options.end());
  if (options.second_pass.empty()) options.second_pass = second_pass;
  if (options.precision == Precision::kAuto) options.precision = precision;
  options.device = device;
}

KaldiConfig ReadKaldiConfig(ModelSpec declared, std::span<const fs::path> folders,
                            DeviceId usual_device, ConfigIssues& issues) {
  KaldiConfig config{.spec = std::move(declared)};
  ModelSpec& spec = config.spec;
  const ModelSpec usual = SpeechSpec(spec.name);
  // A config that leaves the tensors to the back end gets their usual batch dimension too.
  if (spec.inputs.empty() && spec.max_batch_size == 0) spec.max_batch_size = usual.max_batch_size;
  spec.inputs = MergeTensors("input", spec.inputs, usual.inputs, issues);
  spec.outputs = MergeTensors("output", spec.outputs, usual.outputs, issues);

  ConfigParameters parameters(spec, issues);
  config.files = TakeFiles(parameters, folders, issues);
  config.kaldi_options = TakeSearchOptions(parameters);
  config.second_pass = TakeSecondPass(parameters, folders, issues);
  if (const std::optional<int> channels = parameters.TakeInteger("num_channels", -1);
      channels > 0) {
    spec.max_sequences = std::min(*channels, spec.max_sequences.value_or(*channels));
  }
  if (parameters.TakeInteger("num_worker_threads", -1))
    issues.unused.emplace_back("num_worker_threads");
  config.device = ChooseDevice(spec, usual_device, issues);
  TakeGpuOptions(parameters, config, issues);
  parameters.ReportRest();
  return config;
}

}  // namespace parley::serving
