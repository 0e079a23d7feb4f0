#include "cli/serve_models.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "cli/command.h"
#include "cli/fetch.h"
#include "serving/config/model_store.h"
#include "serving/models/speech/kaldi_config.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;
using serving::SpeechModel;

struct Plan {
  serving::KaldiConfig config;
  fs::path folder;  // for a config that names no files
};

absl::Status Load(Plan plan, serving::SpeechModelOptions options, serving::Repository& models) {
  const std::string name = plan.config.spec.name;
  // The command line wins over config.pbtxt.
  options.recognizer.kaldi_options.merge(plan.config.kaldi_options);
  const auto loader = [&](const RecognizerOptions& recognizer) {
    return plan.config.files ? Recognizer::LoadKaldiFiles(*plan.config.files, recognizer)
                             : Recognizer::Load(plan.folder, recognizer);
  };
  auto model = SpeechModel::Load(std::move(plan.config.spec), loader, std::move(options),
                                 WorkerPool::Shared());
  if (!model.ok()) {
    return {model.status().code(), absl::StrCat("model ", name, ": ", model.status().message())};
  }
  for (const std::string& note : (*model)->recognizer().info().notes) {
    LogInfo(absl::StrCat("model ", name, ": ", note));
  }
  return models.Add(*std::move(model));
}

absl::Status Report(const serving::StoredModel& model, const serving::Findings& findings) {
  if (!findings.faults.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        (model.folder / "config.pbtxt").string(), ":\n  ", absl::StrJoin(findings.faults, "\n  ")));
  }
  for (const std::string& warning : findings.warnings) {
    LogWarning(absl::StrCat("model ", model.name, ": ", warning));
  }
  if (!findings.unused.empty()) {
    LogInfo(absl::StrCat("model ", model.name, ": these settings of config.pbtxt do not apply: ",
                         absl::StrJoin(findings.unused, ", ")));
  }
  return absl::OkStatus();
}

absl::Status PlanVersions(const serving::StoredModel& model, std::vector<Plan>& plans) {
  if (model.versions.empty()) return Report(model, model.findings);
  for (const int64_t version : model.versions) {
    const std::vector<fs::path> folders = model.FoldersOf(version);
    serving::Findings findings = model.findings;
    Plan plan{.config = serving::ReadKaldiConfig(
                  model.spec.value_or(SpeechModel::DefaultSpec(model.name)), folders, findings),
              .folder = folders.front()};
    // The versions share their config, so only their files can differ.
    if (version == model.versions.front() || !findings.faults.empty()) {
      PARLEY_RETURN_IF_ERROR(Report(model, findings));
    }
    plan.config.spec.version = version;
    plans.push_back(std::move(plan));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadModelFlag(const std::string& flag, const serving::SpeechModelOptions& options,
                           serving::Repository& models) {
  std::string name;
  std::string source = flag;
  std::error_code ignored;
  const size_t equals = flag.find('=');
  if (equals < flag.find('/') && !fs::is_directory(flag, ignored)) {
    name = flag.substr(0, equals);
    source = flag.substr(equals + 1);
  } else {
    const fs::path path = fs::absolute(flag, ignored).lexically_normal();
    name = (path.has_filename() ? path : path.parent_path()).filename();
  }
  if (name.empty() || source.empty()) {
    return WrongUse(absl::StrCat("--model takes SOURCE or NAME=SOURCE, not \"", flag, "\""));
  }
  PARLEY_ASSIGN_OR_RETURN(fs::path folder, FetchModel(source));
  return Load({.config = {.spec = SpeechModel::DefaultSpec(name)}, .folder = std::move(folder)},
              options, models);
}

absl::Status LoadModelRepository(const std::string& folder,
                                 const serving::SpeechModelOptions& options,
                                 serving::Repository& models) {
  PARLEY_ASSIGN_OR_RETURN(const auto stored, serving::ReadModelStore(folder));
  std::vector<Plan> plans;
  for (const serving::StoredModel& model : stored) {
    PARLEY_RETURN_IF_ERROR(PlanVersions(model, plans));
  }
  for (Plan& plan : plans) PARLEY_RETURN_IF_ERROR(Load(std::move(plan), options, models));
  return absl::OkStatus();
}

}  // namespace parley::cli
