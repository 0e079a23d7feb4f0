#include "serving/config/model_loader.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "model_config.pb.h"
#include "serving/config/config_file.h"
#include "serving/config/config_spec.h"
#include "serving/find_file.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;
using inference::ModelConfig;

constexpr size_t kMaxLabelBytes = 64 << 20;

absl::Status Report(const ModelPlan& plan, const ConfigIssues& issues, bool with_warnings) {
  if (!issues.errors.empty()) {
    return Invalid(plan.config_name, ":\n  ", absl::StrJoin(issues.errors, "\n  "));
  }
  if (!with_warnings) return absl::OkStatus();
  for (const std::string& warning : issues.warnings) {
    LogWarning(absl::StrCat("model ", plan.name, ": ", warning));
  }
  if (!issues.unused.empty()) {
    LogWarning(absl::StrCat("model ", plan.name, ": these settings of its config do not apply: ",
                            absl::StrJoin(issues.unused, ", ")));
  }
  return absl::OkStatus();
}

absl::StatusOr<ConfigPtr> ReadOwnConfig(const StoredModel& stored) {
  if (!stored.config_file.empty()) return ReadConfigFile(stored.config_file);
  return std::make_shared<ModelConfig>();
}

// A client may name the files in the model's folder, and those that its config.pbtxt names.
void CheckFileParameters(const ModelSpec& spec, const StoredModel& stored, ConfigIssues& issues) {
  const ConfigPtr own = ReadOwnConfig(stored).value_or(std::make_shared<ModelConfig>());
  for (const auto& [key, text] : spec.parameters) {
    const std::string_view value = absl::StripAsciiWhitespace(text);
    if (!absl::StrContainsIgnoreCase(key, "filename") || value.empty()) continue;
    const auto usual = own->parameters().find(key);
    if (usual != own->parameters().end() && usual->second.string_value() == text) continue;
    const auto has_file = [&](int64_t version) {
      return !FindIn(stored.FoldersOf(version), value).empty();
    };
    if (!StaysInside(value) || !std::ranges::all_of(stored.versions, has_file)) {
      issues.AddError("parameter " + Quote(key), Quote(value), "a file within the model's folder");
    }
  }
}

void ReadLabels(const fs::path& folder, ModelSpec& spec, ConfigIssues& issues) {
  for (TensorSpec& output : spec.outputs) {
    if (output.label_file.empty() || !StaysInside(output.label_file)) continue;
    const auto text = ReadTextFile(folder / output.label_file, kMaxLabelBytes);
    if (text.ok()) {
      output.labels = absl::StrSplit(*text, '\n');
    } else {
      issues.errors.push_back(absl::StrCat("label_filename: ", text.status().message()));
    }
  }
}

const Backend* ChooseBackend(const ModelSource& source, std::span<const Backend> backends,
                             ConfigIssues& issues) {
  const std::string& named =
      source.spec.backend.empty() ? source.spec.platform : source.spec.backend;
  const auto found = std::ranges::find_if(backends, [&](const Backend& backend) {
    if (named.empty()) return backend.recognizes && backend.recognizes(source);
    return absl::EqualsIgnoreCase(named, backend.name) || named == backend.platform ||
           absl::EqualsIgnoreCase(named, backend.alias);
  });
  if (found != backends.end()) return &*found;
  const auto name_of = [](std::string* text, const Backend& each) { *text += Quote(each.name); };
  issues.AddError("backend", named.empty() ? "missing" : Quote(named),
                  absl::StrJoin(backends, " or ", name_of));
  return nullptr;
}

// Libraries that read a model's files may throw on damaged ones.
absl::StatusOr<ModelHandle> LoadCatching(const Backend::Load& load, ConfigIssues& issues) try {
  return load(issues);
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

// What the model's engine has to tell the operator.
std::span<const std::string> NotesOf(const Capabilities& model) {
  if (model.recognizer != nullptr) return model.recognizer->notes;
  return model.engine != nullptr ? model.engine->info().notes : std::span<const std::string>();
}

absl::Status CheckMemory() {
  MemoryBudget& budget = MemoryBudget::Shared();
  if (budget.used() >= budget.limit()) budget.Refresh();
  if (budget.used() < budget.limit()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("with it, the server takes ", budget.used() >> 20, " of ", budget.limit() >> 20,
                   " MiB (--max-memory-mb); allow more memory, or serve fewer or smaller models"));
}

}  // namespace

absl::StatusOr<ModelPlan> PlanModel(const StoredModel& stored,
                                    const std::optional<std::string>& config_json,
                                    std::span<const Backend> backends) {
  PARLEY_ASSIGN_OR_RETURN(const ConfigPtr config,
                          config_json ? ParseConfigJson(*config_json) : ReadOwnConfig(stored));
  ModelPlan plan{.name = stored.name, .config_name = stored.config_file};
  if (config_json || plan.config_name.empty()) plan.config_name = "model " + Quote(stored.name);
  ConfigIssues common;
  ModelSpec spec = ReadSpec(*config, stored.name, common);
  if (spec.model_file.empty()) spec.model_file = stored.model_file;
  const std::vector<int64_t> versions = ChooseVersions(*config, stored.versions, common);
  if (config_json) CheckFileParameters(spec, stored, common);
  // No file is touched for a client whose config is at fault.
  if (versions.empty() || config_json) PARLEY_RETURN_IF_ERROR(Report(plan, common, false));
  ReadLabels(stored.folder, spec, common);

  for (const int64_t version : versions) {
    ConfigIssues issues = common;
    ModelSource source{
        .spec = spec, .folders = stored.FoldersOf(version), .uploaded = stored.uploaded};
    source.spec.version = version;
    if (const Backend* backend = ChooseBackend(source, backends, issues)) {
      AssignBackend(*config, *backend, source.spec, issues);
      plan.versions.push_back(backend->plan(std::move(source), issues));
    }
    // The versions share their config, so only their files can differ.
    PARLEY_RETURN_IF_ERROR(Report(plan, issues, version == versions.front()));
  }
  return plan;
}

absl::StatusOr<std::vector<ModelHandle>> ModelPlan::Load() const {
  std::vector<ModelHandle> models;
  for (const Backend::Load& load : versions) {
    ConfigIssues issues;
    const Stopwatch loading;
    absl::StatusOr<ModelHandle> model = LoadCatching(load, issues);
    PARLEY_RETURN_IF_ERROR(Report(*this, issues, models.empty()));
    if (const absl::Status fits = CheckMemory(); model.ok() && !fits.ok()) model = fits;
    if (!model.ok()) {
      return absl::Status(model.status().code(),
                          absl::StrCat("model ", name, ": ", model.status().message()));
    }
    for (const std::string& note : NotesOf((*model)->capabilities())) {
      LogInfo(absl::StrCat("model ", name, ": ", note));
    }
    (*model)->statistics().Update([&](Readings& all) { all.load_seconds = loading.seconds(); });
    models.push_back(*std::move(model));
  }
  return models;
}

}  // namespace parley::serving
