#include "serving/config/config_spec.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/quote.h"
#include "model_config.pb.h"
#include "serving/config/model_store.h"
#include "serving/config/scheduling_config.h"
#include "serving/triton/instance_group.h"

namespace parley::serving {
namespace {

using inference::ModelConfig;

// The settings that every back end supports. Each reports its unknown parameters by itself.
constexpr std::string_view kAlwaysSupported[] = {
    "name",
    "backend",
    "platform",
    "version_policy",
    "max_batch_size",
    "parameters",
    "model_transaction_policy",
    "input.name",
    "input.data_type",
    "input.dims",
    "input.optional",
    "input.allow_ragged_batch",
    "output.name",
    "output.data_type",
    "output.dims",
    "instance_group.name",
    "instance_group.kind",
    "sequence_batching.control_input",
    "sequence_batching.max_sequence_idle_microseconds",
    "sequence_batching.oldest.max_candidate_sequences"};

// Sizes are multiplied without a sign, where overflow is harmless.
bool HoldSameElements(const Shape& a, const Shape& b) {
  const auto product = [](const Shape& dims) {
    return std::accumulate(dims.begin(), dims.end(), uint64_t{1}, std::multiplies<uint64_t>());
  };
  return std::ranges::count(a, -1) == std::ranges::count(b, -1) && product(a) == product(b);
}

template <typename Message>
TensorSpec ReadTensor(const Message& message, const std::string& field, ConfigIssues& issues) {
  TensorSpec tensor{.name = message.name(),
                    .type = static_cast<DataType>(message.data_type()),
                    .dims = ReadDims(message.dims(), field + ": dims", issues)};
  if (message.has_reshape()) {
    tensor.reshape = ReadDims(message.reshape().shape(), field + ": reshape", issues);
    if (tensor.dims.empty() || !HoldSameElements(tensor.dims, *tensor.reshape)) {
      issues.AddError(field + ": reshape", ShapeText(*tensor.reshape),
                      "of the same size as its dims, " + ShapeText(tensor.dims));
    }
  }
  if constexpr (requires { message.optional(); }) {
    tensor.optional = message.optional();
  } else {
    tensor.label_file = message.label_filename();
    CheckFileName(field + ": label_filename", tensor.label_file, issues);
  }
  return tensor;
}

template <typename Messages>
std::vector<TensorSpec> ReadTensors(std::string_view kind, const Messages& messages,
                                    ConfigIssues& issues) {
  std::vector<TensorSpec> tensors;
  for (const auto& message : messages) {
    const std::string field = absl::StrCat(kind, " ", Shorten(message.name(), 100));
    if (FindTensor(tensors, message.name()))
      issues.AddError(field, "declared twice", "declared once");
    tensors.push_back(ReadTensor(message, field, issues));
  }
  return tensors;
}

std::string InstanceGroupsJson(const ModelConfig& config) {
  const auto append = [](std::string* list, const inference::ModelInstanceGroup& group) {
    std::string json;
    *list += google::protobuf::util::MessageToJsonString(group, &json).ok() ? json : "{}";
  };
  return absl::StrCat("[", absl::StrJoin(config.instance_group(), ",", append), "]");
}

}  // namespace

ModelSpec ReadSpec(const ModelConfig& config, const std::string& name, ConfigIssues& issues) {
  ModelSpec spec{.name = name,
                 .backend = config.backend(),
                 .platform = config.platform(),
                 .max_batch_size = config.max_batch_size(),
                 .inputs = ReadTensors("input", config.input(), issues),
                 .outputs = ReadTensors("output", config.output(), issues),
                 .has_sequences = config.has_sequence_batching(),
                 .decoupled = config.model_transaction_policy().decoupled(),
                 .model_file = config.default_model_filename(),
                 .graph_level = config.optimization().graph().level(),
                 .config_message = config.SerializeAsString()};
  if (!config.name().empty() && config.name() != name) {
    issues.AddError("name", Quote(config.name()), "the folder's name, " + Quote(name));
  }
  if (spec.max_batch_size < 0) issues.AddError("max_batch_size", spec.max_batch_size, "0 or more");
  for (const auto& [key, value] : config.parameters()) spec.parameters[key] = value.string_value();
  CheckFileName("default_model_filename", spec.model_file, issues);
  ReadInstanceGroups(InstanceGroupsJson(config), spec, issues);
  ReadScheduling(config, spec, issues);
  return spec;
}

void AssignBackend(const ModelConfig& config, const Backend& backend, ModelSpec& spec,
                   ConfigIssues& issues) {
  spec.backend = backend.name;
  spec.platform = backend.platform;
  if (backend.streams) {
    if (config.has_model_transaction_policy() && !spec.decoupled) {
      issues.warnings.emplace_back("decoupled is false, but the model is always decoupled");
    }
    spec.has_sequences = spec.decoupled = true;
  }
  if (spec.wants_gpu == true && !backend.uses_gpus) {
    issues.warnings.emplace_back("instance_group asks for KIND_GPU, but the model runs on the CPU");
  }
  if (config.response_cache().enable() && (spec.has_sequences || spec.decoupled)) {
    issues.AddError("response_cache: enable", "true",
                    "false for a model that has sequences or is decoupled");
  }
  for (std::string& setting : ListSettings(config)) {
    const auto covers = [&](std::string_view path) {
      return setting == path || absl::StartsWith(setting, absl::StrCat(path, ".")) ||
             absl::StartsWith(path, setting + ".");
    };
    // One instance is what a back end without instances has.
    const bool one_instance = setting == "instance_group.count" &&
                              config.instance_group_size() == 1 &&
                              config.instance_group(0).count() == 1;
    if (!one_instance && std::ranges::none_of(kAlwaysSupported, covers) &&
        std::ranges::none_of(backend.supported_settings, covers)) {
      issues.unused.push_back(std::move(setting));
    }
  }
}

std::vector<int64_t> ChooseVersions(const ModelConfig& config, std::vector<int64_t> present,
                                    ConfigIssues& issues) {
  const inference::ModelVersionPolicy& policy = config.version_policy();
  if (policy.has_all()) return present;
  if (!policy.has_specific()) {
    const size_t count = std::clamp<size_t>(policy.latest().num_versions(), 1, present.size());
    present.erase(present.begin(), present.end() - static_cast<ptrdiff_t>(count));
    return present;
  }
  const auto& wanted = policy.specific().versions();
  const auto is_present = [&](int64_t version) { return std::ranges::count(present, version) > 0; };
  if (wanted.empty() || !std::ranges::all_of(wanted, is_present)) {
    issues.AddError("version_policy", absl::StrCat("[", absl::StrJoin(wanted, ", "), "]"),
                    absl::StrCat("among the version folders: ", absl::StrJoin(present, ", ")));
  }
  std::erase_if(present, [&](int64_t version) { return std::ranges::count(wanted, version) == 0; });
  return present;
}

}  // namespace parley::serving
