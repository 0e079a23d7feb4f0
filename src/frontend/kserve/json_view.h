// The JSON of REST bodies, parsed by simdjson and read in place. A full tree would take ten times
// the memory of a tensor's text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace parley::frontend::kserve {

// Where a value lies in the text. The nodes of a container's contents follow its own, keys too.
// Consecutive numbers, booleans and nulls in a list share one node, so a flat tensor needs two.
struct JsonNode {
  uint32_t offset = 0;
  uint32_t bytes = 0;
  uint32_t descendants = 0;
};

// One value of a JsonDocument, which must outlive it. NaN, Infinity and -Infinity count as numbers,
// as they do for Triton and Python.
class JsonView {
 public:
  enum class Kind { kNull, kBool, kNumber, kString, kList, kObject };
  using Visit = absl::FunctionRef<absl::Status(JsonView)>;
  using VisitMember = absl::FunctionRef<absl::Status(const std::string& key, JsonView)>;

  JsonView() = default;  // null

  Kind kind() const;
  bool is(Kind other) const { return kind() == other; }
  std::string_view text() const { return text_; }

  // A string's characters, unescaped. For any other value, its text without white space.
  std::string String() const;
  // The member `key`, or a null value if it is missing or if this is not an object.
  JsonView operator[](std::string_view key) const;

  // Each stops at the first error, and visits nothing in a value of another kind.
  absl::Status ForEachItem(Visit visit) const;
  absl::Status ForEachMember(VisitMember visit) const;
  // Flattens nested lists. Any other value is its own leaf.
  absl::Status ForEachLeaf(Visit visit) const;

  // Refuses a value that is neither null nor of that kind, which is not kNumber.
  absl::Status CheckIfGiven(Kind expected, std::string_view name) const;
  // "NAME is TEXT, but must be EXPECTED".
  absl::Status Refuse(std::string_view name, std::string_view expected) const;

 private:
  friend class JsonDocument;

  JsonView(std::string_view text, const JsonNode* node) : text_(text), node_(node) {}
  JsonView Child(const JsonNode* child) const;

  std::string_view text_ = "null";
  const JsonNode* node_ = nullptr;  // needed only for a list or an object
};

// A request's body, validated and indexed. It refers to the text, which must outlive it.
class JsonDocument {
 public:
  static absl::StatusOr<JsonDocument> ParseObject(std::string_view text);

  JsonView root() const { return {text_.substr(nodes_[0].offset, nodes_[0].bytes), nodes_.data()}; }

 private:
  JsonDocument() = default;

  std::string_view text_;
  std::vector<JsonNode> nodes_;
};

}  // namespace parley::frontend::kserve
