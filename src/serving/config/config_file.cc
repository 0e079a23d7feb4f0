#include "serving/config/config_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "model_config.pb.h"

namespace parley::serving {
namespace {

namespace protobuf = google::protobuf;
using inference::ModelConfig;

constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr int kMaxNesting = 32;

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

void AddSettings(const protobuf::Message& message, const std::string& prefix,
                 std::set<std::string>& paths) {
  const protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  if (fields.empty() && !prefix.empty()) paths.insert(prefix.substr(0, prefix.size() - 1));
  for (const protobuf::FieldDescriptor* field : fields) {
    const std::string path = absl::StrCat(prefix, field->name());
    if (field->message_type() == nullptr || field->is_map()) {
      paths.insert(path);
    } else if (!field->is_repeated()) {
      AddSettings(reflection.GetMessage(message, field), path + ".", paths);
    } else {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        AddSettings(reflection.GetRepeatedMessage(message, field, i), path + ".", paths);
      }
    }
  }
}

}  // namespace

absl::StatusOr<ConfigPtr> ReadConfigFile(const std::filesystem::path& path) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxConfigBytes));
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowCaseInsensitiveField(true);
  parser.SetRecursionLimit(kMaxNesting);
  auto config = std::make_shared<ModelConfig>();
  if (parser.ParseFromString(WithUsualCase(text), config.get())) return config;
  return Invalid(path.string(), ": ", error.text);
}

absl::StatusOr<ConfigPtr> ParseConfigJson(std::string_view json) {
  if (json.size() > kMaxConfigBytes) {
    return Invalid("the config has ", json.size(), " bytes; the limit is ", kMaxConfigBytes);
  }
  auto config = std::make_shared<ModelConfig>();
  const absl::Status parsed = protobuf::util::JsonStringToMessage(
      json, config.get(), {.case_insensitive_enum_parsing = true});
  if (parsed.ok()) return config;
  return Invalid("the config is no ModelConfig in JSON: ", parsed.message());
}

std::vector<std::string> ListSettings(const ModelConfig& config) {
  std::set<std::string> paths;
  AddSettings(config, "", paths);
  return {paths.begin(), paths.end()};
}

}  // namespace parley::serving
