#include "frontend/common/api_keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr size_t kMaxKeys = 4096;
constexpr size_t kMaxKeyBytes = 1024;

// Digests all have one length, so comparing them reveals no key's length.
std::array<unsigned char, SHA256_DIGEST_LENGTH> Digest(std::string_view key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

}  // namespace

absl::StatusOr<ApiKeys> ApiKeys::Read(const std::filesystem::path& users,
                                      const std::filesystem::path& managers) {
  ApiKeys keys;
  keys.guard_use_ = !users.empty();
  if (!users.empty()) PARLEY_RETURN_IF_ERROR(keys.Add(users, false));
  if (!managers.empty()) PARLEY_RETURN_IF_ERROR(keys.Add(managers, true));
  return keys;
}

absl::Status ApiKeys::Add(const std::filesystem::path& file, bool managers) {
  PARLEY_ASSIGN_OR_RETURN(std::vector<TextLine> lines, ReadTextLines(file, kMaxFileBytes));
  std::erase_if(lines, [](const TextLine& line) { return line.text.starts_with('#'); });
  if (lines.empty() || lines.size() > kMaxKeys) {
    return Invalid(file.string(), " has ", lines.size(), " keys; give it 1 to ", kMaxKeys,
                   ", one on each line");
  }
  for (const TextLine& line : lines) {
    if (line.text.size() > kMaxKeyBytes || !std::ranges::all_of(line.text, absl::ascii_isgraph)) {
      return Invalid(file.string(), ", line ", line.number, ": a key has up to ", kMaxKeyBytes,
                     " ASCII characters and no spaces");
    }
    keys_.push_back({Digest(line.text), managers});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ApiKeys::Check(std::string_view key, Access access) const {
  if (keys_.empty() || access == Access::kAnyone) return "";
  const auto digest = Digest(key);
  bool known = false;
  bool manages = false;
  for (const Key& each : keys_) {
    const bool same = CRYPTO_memcmp(each.digest.data(), digest.data(), digest.size()) == 0;
    known |= same;
    manages |= same & each.manages;
  }
  if (!known && access == Access::kUse && !guard_use_) return "";
  if (!known) {
    return absl::UnauthenticatedError(
        key.empty() ? "this needs an API key; send the header Authorization: Bearer KEY"
                    : "the API key is not one of this server's; check it");
  }
  if (access == Access::kManage && !manages) {
    return absl::PermissionDeniedError(
        "this needs a key from the server's --management-key-file; this key is only for inference");
  }
  return std::string(digest.begin(), digest.end());
}

std::string KeyInAuthorization(std::string_view header) {
  using Halves = std::pair<std::string_view, std::string_view>;
  const auto [scheme, rest] = Halves(absl::StrSplit(header, absl::MaxSplits(' ', 1)));
  const std::string_view value = absl::StripAsciiWhitespace(rest);
  if (absl::EqualsIgnoreCase(scheme, "Bearer")) return std::string(value);
  std::string pair;
  if (!absl::EqualsIgnoreCase(scheme, "Basic") || !absl::Base64Unescape(value, &pair)) return "";
  return pair.substr(pair.find(':') + 1);
}

}  // namespace parley::frontend
