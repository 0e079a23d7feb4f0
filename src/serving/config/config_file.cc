#include "serving/config/config_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "model_config.pb.h"
#include "serving/quote.h"

namespace parley::serving {
namespace {

namespace protobuf = google::protobuf;
using inference::ModelConfig;
using inference::ModelSequenceBatching;

constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr int kMaxNesting = 32;
constexpr std::chrono::microseconds kLongestIdleLimit = std::chrono::years(10);

struct FirstError final : protobuf::io::ErrorCollector {
  void RecordError(int line, protobuf::io::ColumnNumber column, std::string_view message) override {
    if (text.empty())
      text = absl::StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }
  std::string text;
};

// The end of the comment, string, word or other character that starts at `start`.
size_t TokenEnd(std::string_view text, size_t start) {
  const char first = text[start];
  if (first == '#') return std::min(text.find('\n', start), text.size());
  size_t end = start + 1;
  if (first == '"' || first == '\'') {
    while (end < text.size() && text[end] != first) end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  while (in_word(first) && end < text.size() && in_word(text[end])) ++end;
  return end;
}

// The parser can ignore the letter case of fields, but not that of enums and booleans.
std::string WithUsualCase(std::string_view text) {
  std::string result;
  while (result.size() < text.size()) {
    const size_t start = result.size();
    std::string token(text.substr(start, TokenEnd(text, start) - start));
    const std::string upper = absl::AsciiStrToUpper(token);
    if (upper == "TRUE" || upper == "FALSE") absl::AsciiStrToLower(&token);
    for (const char* prefix : {"TYPE_", "KIND_", "CONTROL_SEQUENCE_"}) {
      if (upper.starts_with(prefix)) token = upper;
    }
    result += token;
  }
  return result;
}

absl::StatusOr<ModelConfig> Parse(const std::filesystem::path& path) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxConfigBytes));
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowCaseInsensitiveField(true);
  parser.SetRecursionLimit(kMaxNesting);
  ModelConfig config;
  if (parser.ParseFromString(WithUsualCase(text), &config)) return config;
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", error.text));
}

// Lists every field that is set, other than those named.
void ListUnused(const protobuf::Message& message, std::string_view prefix,
                std::initializer_list<std::string_view> used, Findings& findings) {
  std::vector<const protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const protobuf::FieldDescriptor* field : fields) {
    if (std::ranges::count(used, field->name()) == 0) {
      findings.unused.push_back(absl::StrCat(prefix, field->name()));
    }
  }
}

template <typename Messages>
std::vector<TensorSpec> ReadTensors(const Messages& messages, Findings& findings) {
  std::vector<TensorSpec> tensors;
  for (const auto& message : messages) {
    tensors.push_back({.name = message.name(),
                       .type = static_cast<DataType>(message.data_type()),
                       .dims = Shape(message.dims().begin(), message.dims().end())});
    if constexpr (requires { message.optional(); }) tensors.back().optional = message.optional();
    ListUnused(message, message.name() + ".",
               {"name", "data_type", "dims", "optional", "allow_ragged_batch"}, findings);
  }
  return tensors;
}

// The server tells a model of these events itself, so controls are only checked.
void CheckControls(const ModelSequenceBatching& batching, Findings& findings) {
  using Control = ModelSequenceBatching::Control;
  for (const auto& input : batching.control_input()) {
    const std::string field = absl::StrCat("control_input ", Quote(input.name()));
    for (const Control& control : input.control()) {
      if (control.kind() == Control::CONTROL_SEQUENCE_CORRID) {
        const std::string type(inference::DataType_Name(control.data_type()));
        if (type != "TYPE_STRING" && !type.ends_with("INT32") && !type.ends_with("INT64")) {
          findings.Fault(field + ": data_type", type,
                         "TYPE_UINT64, TYPE_INT64, TYPE_UINT32, TYPE_INT32 or TYPE_STRING");
        }
        continue;
      }
      const int values = control.int32_false_true_size() + control.fp32_false_true_size() +
                         control.bool_false_true_size();
      if (values != 2) findings.Fault(field + ": the number of false_true values", values, "2");
    }
  }
}

void ReadSequenceBatching(const ModelConfig& config, ModelSpec& spec, Findings& findings) {
  const ModelSequenceBatching& batching = config.sequence_batching();
  ListUnused(batching, "sequence_batching.",
             {"max_sequence_idle_microseconds", "control_input", "oldest"}, findings);
  ListUnused(batching.oldest(), "sequence_batching.oldest.", {"max_candidate_sequences"}, findings);
  CheckControls(batching, findings);
  if (const uint64_t idle = batching.max_sequence_idle_microseconds(); idle > 0) {
    spec.idle_limit =
        std::chrono::microseconds(std::min<uint64_t>(idle, kLongestIdleLimit.count()));
  }
  const int candidates = batching.oldest().max_candidate_sequences();
  if (candidates < 0) findings.Fault("max_candidate_sequences", candidates, "0 or more");
  if (candidates > 0) spec.max_sequences = candidates;
  for (const int size : batching.oldest().preferred_batch_size()) {
    if (size < 1 || size > config.max_batch_size()) {
      findings.Fault("preferred_batch_size", size,
                     absl::StrCat("from 1 to max_batch_size (", config.max_batch_size(), ")"));
    }
  }
}

void CheckInstances(const ModelConfig& config, Findings& findings) {
  bool wants_gpu = false;
  for (const inference::ModelInstanceGroup& group : config.instance_group()) {
    wants_gpu |= group.kind() == inference::ModelInstanceGroup::KIND_GPU;
    if (group.count() < 0) findings.Fault("instance_group: count", group.count(), "0 or more");
    // All threads share one instance.
    if (group.count() > 1) findings.unused.emplace_back("instance_group.count");
    ListUnused(group, "instance_group.", {"name", "kind", "count"}, findings);
  }
  if (wants_gpu) {
    findings.warnings.emplace_back(
        "instance_group asks for KIND_GPU, but the model runs on the CPU");
  }
}

std::vector<int64_t> ChooseVersions(const inference::ModelVersionPolicy& policy,
                                    std::vector<int64_t> present, Findings& findings) {
  if (policy.has_all()) return present;
  if (!policy.has_specific()) {
    const size_t count = std::clamp<size_t>(policy.latest().num_versions(), 1, present.size());
    present.erase(present.begin(), present.end() - static_cast<ptrdiff_t>(count));
    return present;
  }
  const auto& wanted = policy.specific().versions();
  const auto is_present = [&](int64_t version) { return std::ranges::count(present, version) > 0; };
  if (wanted.empty() || !std::ranges::all_of(wanted, is_present)) {
    findings.Fault("version_policy", absl::StrCat("[", absl::StrJoin(wanted, ", "), "]"),
                   absl::StrCat("among the version folders: ", absl::StrJoin(present, ", ")));
  }
  std::erase_if(present, [&](int64_t version) { return std::ranges::count(wanted, version) == 0; });
  return present;
}

}  // namespace

absl::StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path,
                                          std::vector<int64_t> versions) {
  PARLEY_ASSIGN_OR_RETURN(const ModelConfig config, Parse(path));
  ConfigFile file;
  ModelSpec& spec = file.spec;
  Findings& findings = file.findings;
  spec.name = path.parent_path().filename();
  if (!config.name().empty() && config.name() != spec.name) {
    findings.Fault("name", Quote(config.name()), "the folder's name, " + Quote(spec.name));
  }
  spec.backend = config.backend().empty() ? config.platform() : config.backend();
  spec.max_batch_size = config.max_batch_size();
  if (spec.max_batch_size < 0) findings.Fault("max_batch_size", spec.max_batch_size, "0 or more");
  spec.inputs = ReadTensors(config.input(), findings);
  spec.outputs = ReadTensors(config.output(), findings);
  for (const auto& [key, value] : config.parameters()) spec.parameters[key] = value.string_value();
  spec.config_message = config.SerializeAsString();

  ReadSequenceBatching(config, spec, findings);
  CheckInstances(config, findings);
  if (config.response_cache().enable()) {
    findings.Fault("response_cache: enable", "true", "false for a model with sequences");
  }
  if (config.has_model_transaction_policy() && !config.model_transaction_policy().decoupled()) {
    findings.warnings.emplace_back("decoupled is false, but the model is always decoupled");
  }
  ListUnused(config, "",
             {"name", "backend", "platform", "max_batch_size", "input", "output", "parameters",
              "sequence_batching", "instance_group", "version_policy", "response_cache",
              "model_transaction_policy"},
             findings);
  file.versions = ChooseVersions(config.version_policy(), std::move(versions), findings);
  return file;
}

}  // namespace parley::serving
