#include "serving/models/onnx/onnx_backend.h"

#include <optional>
#include <utility>

#include "base/log.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/batching/stateful_sequence.h"
#include "serving/find_file.h"
#include "serving/models/onnx/embedding_model.h"
#include "serving/models/onnx/onnx_model.h"
#include "serving/models/onnx/onnx_spec.h"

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

// A model whose texts cannot be embedded is still served as tensors.
ModelHandle WithEncoder(ModelHandle tensors, const onnx::Session& session, const fs::path& file,
                        std::span<const fs::path> folders, const OnnxBackendOptions& options,
                        ConfigIssues& issues) {
  if (tensors->spec().has_sequences || !issues.errors.empty()) return tensors;
  auto encoder = embedding::SentenceEncoder::Load(session, file, folders);
  if (encoder.ok()) {
    LogInfo(absl::StrCat("model ", tensors->spec().name, ": ", encoder->Describe()));
    return MakeEmbeddingModel(std::move(tensors), *std::move(encoder), options);
  }
  if (!absl::IsNotFound(encoder.status())) {
    issues.warnings.push_back(
        absl::StrCat("it takes only tensors, and embeds no texts: ", encoder.status().message()));
  }
  return tensors;
}

// Where the files around a graph may lie. A hub's model has them beside its folder onnx/.
std::vector<fs::path> FoldersAround(const ModelSource& source, const fs::path& file) {
  std::vector<fs::path> folders = source.folders;
  if (!source.uploaded && folders.back().filename() == "onnx") {
    folders.push_back(folders.back().parent_path());
  }
  folders.push_back(file.parent_path());
  return folders;
}

absl::StatusOr<ModelHandle> Load(ModelSource source, const fs::path& file,
                                 const OnnxBackendOptions& options, ConfigIssues& issues) {
  ModelSpec& spec = source.spec;
  PARLEY_ASSIGN_OR_RETURN(OnnxModel model, OnnxModel::Open(file, spec.graph_level));
  CompleteOnnxSpec(model, spec, issues);
  PARLEY_ASSIGN_OR_RETURN(auto initial_state, MakeInitialState(spec, source.folders.back()));
  ModelHandle tensors = MakeBatchedModel(std::move(spec), std::move(model.compute),
                                         std::move(initial_state), options.batched);
  return WithEncoder(std::move(tensors), model.session, file, FoldersAround(source, file), options,
                     issues);
}

}  // namespace

Backend OnnxBackend(const OnnxBackendOptions& options) {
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
