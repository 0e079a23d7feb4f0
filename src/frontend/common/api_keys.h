#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::frontend {

// What a client must be allowed to do.
enum class Access { kAnyone, kUse, kManage };

// A line of a key file: KEY, or KEY # LABEL.
struct KeyLine {
  int number = 0;
  std::string key;
  std::string label;
};

// Leaves out blank lines, and those that start with #.
absl::StatusOr<std::vector<KeyLine>> ReadKeyLines(const std::filesystem::path& file);

// Who may use and who may manage the server. Without keys, everybody may. Thread-safe.
class ApiKeys {
 public:
  // Each file has a key on each line. An empty path means no such keys.
  static absl::StatusOr<ApiKeys> Read(const std::filesystem::path& users,
                                      const std::filesystem::path& managers);

  bool empty() const { return keys_.empty(); }
  bool guard_use() const { return guard_use_; }

  // The key's Request::owner, which is empty if the client sent no key. Runs in constant time.
  absl::StatusOr<std::string> Check(std::string_view key, Access access) const;

  // What the log and the metrics call a key. Empty if the key is not one of these.
  std::string_view LabelOf(std::string_view key) const;

  // As Quote, for a request's path, into which a client may have put a key by mistake.
  std::string QuoteSafely(std::string_view path) const;

 private:
  struct Key {
    std::array<unsigned char, 32> digest;
    bool manages = false;
  };

  absl::Status Add(const std::filesystem::path& file, bool managers);

  std::vector<Key> keys_;
  std::map<std::array<unsigned char, 32>, std::string> labels_;  // by digest
  bool guard_use_ = false;
};

// The key in an Authorization header: Bearer KEY, or Basic with the key as the password.
std::string KeyInAuthorization(std::string_view header);

}  // namespace parley::frontend
