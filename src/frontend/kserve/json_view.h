// JSON that is read where it lies. A tree would take ten times the memory of a tensor's text.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace parley::frontend::kserve {

// One value within a text that has been checked, and that outlives the view. NaN, Infinity and
// -Infinity count as numbers, as they do for Triton and Python.
class JsonView {
 public:
  enum class Kind { kNull, kBool, kNumber, kString, kList, kObject };
  using Visit = absl::FunctionRef<absl::Status(JsonView)>;
  using VisitMember = absl::FunctionRef<absl::Status(const std::string& key, JsonView)>;

  static constexpr int kMaxDepth = 100;

  // A request's body.
  static absl::StatusOr<JsonView> ParseObject(std::string_view text);

  JsonView() = default;  // null

  Kind kind() const;
  bool is(Kind other) const { return kind() == other; }
  std::string_view text() const { return text_; }

  // A string's characters; of anything else, the text without white space.
  std::string String() const;
  // Null if it is missing, or if this is no object.
  JsonView operator[](std::string_view key) const;

  // Each stops at the first error, and visits nothing in a value of another kind.
  absl::Status ForEachItem(Visit visit) const;
  absl::Status ForEachMember(VisitMember visit) const;
  // Goes through lists within lists. Any other value is its own leaf.
  absl::Status ForEachLeaf(Visit visit) const;

  // "NAME is TEXT, but must be EXPECTED".
  absl::Status Refuse(std::string_view name, std::string_view expected) const;

 private:
  explicit JsonView(std::string_view text) : text_(text) {}

  // The value that starts at `at`, or after white space, commas and colons. Moves `at` past it.
  JsonView Take(size_t& at) const;

  std::string_view text_ = "null";
};

}  // namespace parley::frontend::kserve
