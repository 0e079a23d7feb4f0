#include "serving/models/llm/llm_backend.h"

#include <utility>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "serving/parameter_value.h"
#include "serving/triton/instance_group.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

// An encoder's folder may have an ONNX file beside its safetensors, and is then an ONNX model.
bool Recognizes(const ModelSource& source) {
  const fs::path folder = FindCheckpoint(source);
  if (folder.empty() || !source.spec.model_file.empty()) return false;
  std::error_code ignored;
  if (!fs::exists(folder / "model.onnx", ignored) && !fs::exists(folder / "onnx", ignored)) {
    return true;
  }
  return absl::StrContains(
      ReadTextFile(folder / "config.json", kMaxJsonParameterBytes).value_or(""), "ForCausalLM");
}

absl::StatusOr<ModelHandle> Load(LlmConfig config, const LlmBackendOptions& backend,
                                 Executor& executor) {
  LlmModelOptions options = backend.model;
  config.settings.ApplyTo(options.engine, options.speculation);
  backend.settings.ApplyTo(options.engine, options.speculation);
  if (options.speculation == Speculation::kDraft && options.engine.draft_model.empty()) {
    return Invalid("speculation is draft, but neither --draft-model nor draft_model names one");
  }
  if (config.folder.empty()) {
    if (!backend.fetch) {
      return Invalid("model.json names ", Quote(config.source),
                     ", but while clients may upload files, it must be in the model's folder");
    }
    PARLEY_ASSIGN_OR_RETURN(config.folder, backend.fetch(config.source));
  }
  const auto loader = [&](const EngineOptions& engine) {
    return Engine::Load(config.folder, engine);
  };
  return LlmModel::Load(std::move(config.spec), loader, std::move(options), executor);
}

}  // namespace

Backend LlmBackend(const LlmBackendOptions& options, Executor& executor) {
  return {.name = "llm",
          .alias = "vllm",
          .streams = true,
          .uses_gpus = true,
          .supported_settings = {"instance_group.gpus"},
          .recognizes = Recognizes,
          .plan = [options, &executor](const ModelSource& source, ConfigIssues& issues) {
            LlmBackendOptions own = options;
            own.settings.device =
                ChooseDevice(source.spec, options.settings.device.value_or(DeviceId()), issues);
            return Backend::Load([config = ReadLlmConfig(source, issues), own, &executor](
                                     ConfigIssues&) { return Load(config, own, executor); });
          }};
}

}  // namespace parley::serving
