#include "hub/environment.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "base/files.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTokenBytes = 16384;

// huggingface_hub expands a leading tilde in its variables.
fs::path Folder(const char* variable, const fs::path& otherwise) {
  const std::string path = Variable(variable, otherwise);
  return path.starts_with("~/") ? Variable("HOME", "~") + path.substr(1) : path;
}

bool IsTrue(std::string value) {
  absl::AsciiStrToLower(&value);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

void ReadToken(const fs::path& file, HuggingFace& hub) {
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    hub.token_source = variable;
    hub.token = absl::StripAsciiWhitespace(Variable(variable));
    if (!hub.token.empty()) return;
  }
  hub.token_source = file;
  hub.token = absl::StripAsciiWhitespace(ReadFile(file, kMaxTokenBytes).value_or(""));
}

}  // namespace

std::string Variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

HuggingFace HuggingFace::Read() {
  const fs::path caches = Folder("XDG_CACHE_HOME", Folder("HOME", ".") / ".cache");
  const fs::path home = Folder("HF_HOME", caches / "huggingface");
  HuggingFace hub = {
      .cache = Folder("HF_HUB_CACHE", Folder("HUGGINGFACE_HUB_CACHE", home / "hub")),
      .endpoint = Variable("HF_ENDPOINT", "https://huggingface.co"),
      .token_disabled = IsTrue(Variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
      .offline = IsTrue(Variable("HF_HUB_OFFLINE", Variable("TRANSFORMERS_OFFLINE")))};
  if (!hub.token_disabled) ReadToken(Folder("HF_TOKEN_PATH", home / "token"), hub);
  while (hub.endpoint.ends_with('/')) hub.endpoint.pop_back();
  return hub;
}

}  // namespace parley::hub
