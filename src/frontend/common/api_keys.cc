#include "frontend/common/api_keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "base/utf8.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr size_t kMaxKeys = 4096;
constexpr size_t kMaxKeyBytes = 1024;
constexpr size_t kMaxLabelBytes = 64;
// More than Quote keeps, so that no key is cut in two before it is looked up.
constexpr size_t kSearchedPathBytes = 256;

// Digests all have one length, so comparing them reveals no key's length.
std::array<unsigned char, SHA256_DIGEST_LENGTH> Digest(std::string_view key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

// Goes by the shape alone: a match with part of a real key would help to guess the rest.
bool LooksLikeKey(std::string_view text) {
  constexpr size_t kRandomRun = 16;
  const auto is_break = [](char each) { return !absl::ascii_isalnum(each); };
  for (auto start = text.begin(); start != text.end();) {
    const std::string_view run(start, std::find_if(start, text.end(), is_break));
    if (run.size() >= kRandomRun && !std::ranges::all_of(run, absl::ascii_islower)) return true;
    start = std::find_if_not(start + run.size(), text.end(), is_break);
  }
  return text.starts_with("sk-");
}

}  // namespace

absl::StatusOr<std::vector<KeyLine>> ReadKeyLines(const std::filesystem::path& file) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadTextLines(file, kMaxFileBytes));
  std::vector<KeyLine> keys;
  for (const auto& [number, text] : lines) {
    if (text.starts_with('#')) continue;
    // A key may hold a #, but no space.
    const size_t space = std::min(text.find_first_of(" \t"), text.size());
    std::string_view label = absl::StripAsciiWhitespace(std::string_view(text).substr(space));
    if (absl::ConsumePrefix(&label, "#")) {
      keys.push_back(
          {number, text.substr(0, space), std::string(absl::StripAsciiWhitespace(label))});
    } else {
      keys.push_back({number, text});
    }
  }
  return keys;
}

absl::StatusOr<ApiKeys> ApiKeys::Read(const std::filesystem::path& users,
                                      const std::filesystem::path& managers) {
  ApiKeys keys;
  keys.guard_use_ = !users.empty();
  if (!users.empty()) PARLEY_RETURN_IF_ERROR(keys.Add(users, false));
  if (!managers.empty()) PARLEY_RETURN_IF_ERROR(keys.Add(managers, true));
  return keys;
}

absl::Status ApiKeys::Add(const std::filesystem::path& file, bool managers) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<KeyLine> lines, ReadKeyLines(file));
  if (lines.empty() || lines.size() > kMaxKeys) {
    return Invalid(file.string(), " has ", lines.size(), " keys; give it 1 to ", kMaxKeys,
                   ", one on each line");
  }
  for (const auto& [number, key, label] : lines) {
    if (key.size() > kMaxKeyBytes || !std::ranges::all_of(key, absl::ascii_isgraph)) {
      return Invalid(file.string(), ", line ", number, ": a key has up to ", kMaxKeyBytes,
                     " ASCII characters and no spaces; to name it, write KEY # LABEL");
    }
    if (label.size() > kMaxLabelBytes || !IsUtf8(label)) {
      return Invalid(file.string(), ", line ", number, ": a label has up to ", kMaxLabelBytes,
                     " bytes of UTF-8");
    }
    keys_.push_back({Digest(key), managers});
    labels_.emplace(
        keys_.back().digest,
        label.empty() ? absl::StrCat(managers ? "management " : "", "line ", number) : label);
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

std::string_view ApiKeys::LabelOf(std::string_view key) const {
  if (key.empty() || labels_.empty()) return {};
  const auto found = labels_.find(Digest(key));
  return found == labels_.end() ? std::string_view() : found->second;
}

std::string ApiKeys::QuoteSafely(std::string_view path) const {
  // Ends at the first piece that may be a key. A key can hold the separators too, so the whole rest
  // is tried as well.
  for (size_t start = 0; start < std::min(path.size(), kSearchedPathBytes);) {
    const std::string_view rest = path.substr(start);
    const std::string_view piece = rest.substr(0, rest.find_first_of(" /?&;:,=#"));
    if ((start > 0 && path[start - 1] == '=') || LooksLikeKey(piece) || !LabelOf(piece).empty() ||
        (rest.size() <= kMaxKeyBytes && !LabelOf(rest).empty())) {
      return Quote(absl::StrCat(path.substr(0, start), "..."));
    }
    start += piece.size() + 1;
  }
  return Quote(path);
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
