#include "serving/models/synthesis/synthesis_backend.h"

#include <utility>

#include "base/status_macros.h"
#include "serving/config_parameters.h"
#include "serving/models/synthesis/synthesis_sequence.h"
#include "serving/triton/signatures.h"
#include "synthesis/voice_config.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

class SynthesisModel final : public Model {
 public:
  SynthesisModel(ModelSpec spec, std::shared_ptr<Synthesizer> synthesizer)
      : Model(std::move(spec)), synthesizer_(std::move(synthesizer)) {}

  Capabilities capabilities() const override {
    return {.takes = RequestKind::kSynthesis, .synthesizer = synthesizer_.get()};
  }
  std::shared_ptr<Sequence> NewSequence() override {
    return std::make_shared<SynthesisSequence>(synthesizer_);
  }

 private:
  const std::shared_ptr<Synthesizer> synthesizer_;
};

// The voice's file or folder, or an empty path.
fs::path FindVoice(const ModelSource& source) {
  for (const fs::path& folder : source.folders) {
    fs::path path = folder / source.spec.model_file;
    if (!synthesis::FindVoices(path).empty()) return path;
  }
  return {};
}

// A config may declare some of the model's tensors, but cannot change them.
void UseOwnTensors(std::string_view kind, std::vector<TensorSpec> own,
                   std::vector<TensorSpec>& declared, ConfigIssues& issues) {
  for (const TensorSpec& each : declared) {
    issues.CheckTensor(kind, each, FindTensor(own, each.name), own);
  }
  declared = std::move(own);
}

}  // namespace

Backend SynthesisBackend(Clock::Duration idle_limit) {
  return {.name = "piper",
          .streams = true,
          .supported_settings = {"default_model_filename"},
          .recognizes = [](const ModelSource& source) { return !FindVoice(source).empty(); },
          .plan = [idle_limit](ModelSource source, ConfigIssues& issues) -> Backend::Load {
            const fs::path voice = FindVoice(source);
            if (voice.empty()) {
              issues.AddError("the voice", "missing",
                              "NAME.onnx and NAME.onnx.json in " + source.folders[0].string());
            }
            ModelSpec& spec = source.spec;
            if (spec.max_batch_size != 0)
              issues.AddError("max_batch_size", spec.max_batch_size, "0");
            const ModelSpec own = SynthesisSpec(spec.name);
            UseOwnTensors("input", own.inputs, spec.inputs, issues);
            UseOwnTensors("output", own.outputs, spec.outputs, issues);
            ConfigParameters(spec, issues).ReportRest();
            spec.idle_limit = spec.idle_limit.value_or(idle_limit);
            return [spec, voice](ConfigIssues&) -> absl::StatusOr<ModelHandle> {
              PARLEY_ASSIGN_OR_RETURN(auto synthesizer, Synthesizer::Load(voice));
              return std::make_shared<SynthesisModel>(spec, std::move(synthesizer));
            };
          }};
}

}  // namespace parley::serving
