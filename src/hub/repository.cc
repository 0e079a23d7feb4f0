#include "hub/repository.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"

namespace parley::hub {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxIdPartLength = 96;
constexpr size_t kMaxNameLength = 200;
constexpr size_t kMaxShards = 1000;

// In the cache, two hyphens stand for the slash.
bool IsIdPart(std::string_view part) {
  return IsPlainName(part) && part.size() <= kMaxIdPartLength && !part.ends_with('-') &&
         !absl::StrContains(part, "--");
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string_view Text(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

const Json& Field(const Json& object, const char* name) {
  static const Json none;
  const auto found = object.find(name);
  return found == object.end() ? none : *found;
}

}  // namespace

bool IsEncoder(absl::FunctionRef<bool(std::string_view)> has) {
  return has(kEncoderGraph) && (has("modules.json") || !(has(kWeights) || has(kShardIndex)));
}

std::vector<std::string_view> RequiredFiles(absl::FunctionRef<bool(std::string_view)> has) {
  if (has("tokenizer.json") || !has("vocab.json") || !has("merges.txt")) {
    return {kConfigFile, "tokenizer.json"};
  }
  std::vector<std::string_view> files = {kConfigFile, "vocab.json", "merges.txt"};
  if (has("added_tokens.json")) files.emplace_back("added_tokens.json");
  return files;
}

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameLength && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

std::optional<RepositoryName> RepositoryName::Parse(std::string_view source) {
  RepositoryName name;
  if (const size_t colon = source.find(':'); colon != source.npos) {
    name.voice = source.substr(colon + 1);
    source = source.substr(0, colon);
    if (!IsPlainName(name.voice)) return std::nullopt;
  }
  const size_t at = source.find('@');
  name.id = source.substr(0, at);
  const std::vector<std::string_view> parts = absl::StrSplit(name.id, '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, IsIdPart)) return std::nullopt;
  if (at == source.npos) return name;
  name.revision = source.substr(at + 1);
  const std::vector<std::string_view> steps = absl::StrSplit(name.revision, '/');
  if (name.revision.size() > kMaxNameLength || !std::ranges::all_of(steps, IsPlainName)) {
    return std::nullopt;
  }
  return name;
}

bool IsSha1(std::string_view hex) { return IsHex(hex, 40); }

bool IsSha256(std::string_view hex) { return IsHex(hex, 64); }

std::optional<Listing> ParseListing(std::string_view json) {
  const Json answer = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  Listing listing = {.commit = std::string(Text(Field(answer, "sha")))};
  if (!IsSha1(listing.commit)) return std::nullopt;
  std::set<std::string, std::less<>> voices;
  for (const Json& sibling : Field(answer, "siblings")) {
    const std::string_view name = Text(Field(sibling, "rfilename"));
    if (name.ends_with(".onnx.json")) voices.emplace(name.substr(0, name.rfind('.')));
    if (IsPlainName(name) || std::ranges::count(kEncoderFiles, name) > 0) {
      listing.files.emplace_back(name);
    }
    listing.has_gguf |= name.ends_with(".gguf") || name.starts_with("ggml-");
  }
  for (const Json& sibling : Field(answer, "siblings")) {
    const std::string_view name = Text(Field(sibling, "rfilename"));
    const std::vector<std::string_view> steps = absl::StrSplit(name, '/');
    if (voices.contains(name) && std::ranges::all_of(steps, IsPlainName)) {
      listing.voices.emplace_back(name);
    }
  }
  const Json& base = Field(Field(answer, "cardData"), "base_model");
  const std::string_view only = Text(base.is_array() && base.size() == 1 ? base[0] : base);
  if (RepositoryName::Parse(only)) listing.base_model = only;
  return listing;
}

absl::StatusOr<std::set<std::string>> ShardsToFetch(const std::filesystem::path& index) {
  auto names = ReadShardNames(index);
  if (!names.ok() || names->empty() || names->size() > kMaxShards ||
      !std::ranges::all_of(*names, IsPlainName)) {
    return Invalid(kShardIndex, " must name 1 to ", kMaxShards,
                   " safetensors files that lie beside it");
  }
  return names;
}

}  // namespace parley::hub
