#include "serving/models/onnx/onnx_backend.h"

#include <optional>
#include <utility>

#include "base/status_macros.h"
#include "serving/batching/stateful_sequence.h"
#include "serving/find_file.h"
#include "serving/models/onnx/onnx_model.h"
#include "serving/models/onnx/onnx_spec.h"
#include "serving/quote.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultFileName = "model.onnx";

std::string FileName(const ModelSpec& spec) {
  return spec.model_file.empty() ? kDefaultFileName : spec.model_file;
}

// A model with separate weight files may be a folder of that name. Hub downloads have onnx/.
std::optional<fs::path> FindFile(const ModelSource& source) {
  const std::string name = FileName(source.spec);
  for (const fs::path& folder : source.folders) {
    for (const fs::path& file :
         {folder / name, folder / name / kDefaultFileName, folder / "onnx" / name}) {
      if (IsFile(file)) return file;
    }
  }
  return std::nullopt;
}

absl::StatusOr<ModelHandle> Load(ModelSource source, const fs::path& file,
                                 const BatchedModelOptions& options, ConfigIssues& issues) {
  ModelSpec& spec = source.spec;
  PARLEY_ASSIGN_OR_RETURN(OnnxModel model, OnnxModel::Open(file, spec.graph_level));
  CompleteOnnxSpec(model, spec, issues);
  PARLEY_ASSIGN_OR_RETURN(auto initial_state, MakeInitialState(spec, source.folders.back()));
  return MakeBatchedModel(std::move(spec), std::move(model.compute), std::move(initial_state),
                          options);
}

}  // namespace

Backend OnnxBackend(const BatchedModelOptions& options) {
  return {
      .name = "onnxruntime",
      .platform = "onnxruntime_onnx",
      .supported_settings = {"input.reshape", "input.format", "output.reshape",
                             "output.label_filename", "default_model_filename", "dynamic_batching",
                             "instance_group.count", "optimization.graph",
                             "sequence_batching.oldest",
                             "sequence_batching.direct.max_queue_delay_microseconds",
                             "sequence_batching.state.input_name",
                             "sequence_batching.state.output_name",
                             "sequence_batching.state.data_type", "sequence_batching.state.dims",
                             "sequence_batching.state.initial_state"},
      .recognizes =
          [](const ModelSource& source) {
            return FileName(source.spec).ends_with(".onnx") && FindFile(source);
          },
      .plan = [options](ModelSource source, ConfigIssues& issues) -> Backend::Load {
        const std::optional<fs::path> file = FindFile(source);
        if (!file) {
          issues.AddError(
              "the model's file", "missing",
              absl::StrCat(Quote(FileName(source.spec)), " in ", source.folders[0].string()));
        }
        if (source.spec.decoupled) issues.AddError("decoupled", "true", "false for an ONNX model");
        for (const auto& [key, value] : source.spec.parameters) {
          issues.unused.push_back("parameter " + Quote(key));
        }
        return [source = std::move(source), file, options](ConfigIssues& more) {
          return Load(source, *file, options, more);
        };
      }};
}

}  // namespace parley::serving
