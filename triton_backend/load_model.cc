#include "triton_backend/load_model.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "serving/models/speech/kaldi_config.h"
#include "serving/models/speech/speech_model.h"
#include "triton_backend/engine.h"
#include "triton_backend/errors.h"

namespace parley::triton {
namespace {

namespace fs = std::filesystem;

// Triton's idle time runs from a request's arrival, and ours until the next one reaches us. Ours is
// longer, so that no request that Triton has accepted finds its sequence gone.
constexpr auto kIdleMargin = std::chrono::seconds(2);

struct DeleteMessage {
  void operator()(Message* message) const { OkOrLog(TRITONSERVER_MessageDelete(message)); }
};
using MessagePtr = std::unique_ptr<Message, DeleteMessage>;

absl::StatusOr<std::string> JsonOf(Message* message) {
  const char* json = nullptr;
  size_t size = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONSERVER_MessageSerializeToJson(message, &json, &size));
  return std::string(json, size);
}

absl::StatusOr<std::string> ConfigJson(Model* model) {
  Message* message = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelConfig(model, kConfigVersion, &message));
  return JsonOf(MessagePtr(message).get());
}

absl::Status CompleteConfig(Model* model) {
  bool wanted = false;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelAutoCompleteConfig(model, &wanted));
  if (!wanted) return absl::OkStatus();
  PARLEY_ASSIGN_OR_RETURN(const std::string json, ConfigJson(model));
  const std::optional<std::string> completed = CompleteModelConfig(json);
  if (!completed) return absl::OkStatus();
  Message* message = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(
      TRITONSERVER_MessageNewFromSerializedJson(&message, completed->data(), completed->size()));
  return ToStatus(TRITONBACKEND_ModelSetConfig(model, kConfigVersion, MessagePtr(message).get()));
}

// The version's folder, unless it holds no more than this library, and then the model's.
absl::StatusOr<std::vector<fs::path>> FoldersOf(Model* model, uint64_t version) {
  Artifact artifact = Artifact::kFilesystem;
  const char* folder = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelRepository(model, &artifact, &folder));
  const fs::path own = fs::path(folder) / absl::StrCat(version);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(own, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && !name.starts_with("libtriton_")) {
      return std::vector<fs::path>{own, folder};
    }
  }
  return std::vector<fs::path>{folder};
}

absl::Status Report(const std::string& subject, const serving::ConfigIssues& issues) {
  if (!issues.errors.empty()) {
    return Invalid(subject, ": ", absl::StrJoin(issues.errors, "; "));
  }
  for (const std::string& warning : issues.warnings) {
    Log(LogLevel::kWarning, absl::StrCat(subject, ": ", warning).c_str());
  }
  if (!issues.unused.empty()) {
    const std::string unused = absl::StrJoin(issues.unused, ", ");
    Log(LogLevel::kInfo, absl::StrCat(subject, ": these settings do not apply: ", unused).c_str());
  }
  return absl::OkStatus();
}

// Triton hands on a slot while we still keep the sequence that was abandoned in it. So where its
// slots are the limit, ours leaves room for those, and only guards the memory.
int FitLimitsToSlots(const Scheduling& scheduling, const BackendSettings& settings,
                     serving::ModelSpec& spec) {
  const int usual = serving::SequenceLimits().max_sequences;
  if (scheduling.batcher == Scheduling::Batcher::kNone) return settings.max_streams.value_or(usual);
  if (spec.idle_limit) *spec.idle_limit += kIdleMargin + scheduling.queue_delay;
  if (spec.max_sequences >= scheduling.slots) spec.max_sequences.reset();
  const int64_t roomy = std::max<int64_t>(usual, int64_t{2} * scheduling.slots);
  return settings.max_streams.value_or(std::min<int64_t>(roomy, std::numeric_limits<int>::max()));
}

}  // namespace

absl::StatusOr<BackendSettings> LoadSettings(Backend* backend) {
  Message* message = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_BackendConfig(backend, &message));
  PARLEY_ASSIGN_OR_RETURN(const std::string json, JsonOf(message));
  serving::ConfigIssues issues;
  BackendSettings settings = ReadBackendSettings(json, issues);
  PARLEY_RETURN_IF_ERROR(Report("--backend-config", issues));
  if (settings.threads) PARLEY_RETURN_IF_ERROR(engine::SetThreads(*settings.threads));
  return settings;
}

absl::StatusOr<std::shared_ptr<Dispatcher>> LoadModel(Model* model,
                                                      const BackendSettings& settings) {
  const char* name = nullptr;
  uint64_t version = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelName(model, &name));
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_ModelVersion(model, &version));
  PARLEY_ASSIGN_OR_RETURN(const std::vector<fs::path> folders, FoldersOf(model, version));
  PARLEY_RETURN_IF_ERROR(CompleteConfig(model));
  PARLEY_ASSIGN_OR_RETURN(const std::string json, ConfigJson(model));

  serving::ConfigIssues issues;
  auto [declared, scheduling] = ReadModelConfig(json, issues);
  declared.name = name;
  declared.version = static_cast<int64_t>(version);
  serving::KaldiConfig config = serving::ReadKaldiConfig(std::move(declared), folders,
                                                         settings.model.recognizer.device, issues);
  PARLEY_RETURN_IF_ERROR(Report(absl::StrCat("the config of model ", name), issues));
  const int max_streams = FitLimitsToSlots(scheduling, settings, config.spec);
  scheduling.max_request_bytes = settings.model.max_file_bytes;
  scheduling.device = settings.model.recognizer.device;

  serving::SpeechModelOptions options = settings.model;
  config.Complete(options.recognizer);
  const auto loader = [&](const RecognizerOptions& recognizer) {
    return engine::Load(config, folders.front(), recognizer);
  };
  PARLEY_ASSIGN_OR_RETURN(
      const auto speech,
      serving::SpeechModel::Load(config.spec, loader, std::move(options), engine::Workers()));
  for (const std::string& note : speech->recognizer().info().notes) {
    Log(LogLevel::kInfo, absl::StrCat("model ", name, ": ", note).c_str());
  }
  if (!speech->recognizer().info().why_no_lattices.empty()) {
    scheduling.outputs_with_refused_lattice =
        std::ranges::count(config.spec.outputs, true, &serving::TensorSpec::listed);
  }
  return std::make_shared<Dispatcher>(speech, std::move(scheduling), max_streams, engine::Time(),
                                      engine::Workers());
}

}  // namespace parley::triton
