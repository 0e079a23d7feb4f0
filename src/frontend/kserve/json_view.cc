#include "frontend/kserve/json_view.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "json/limits.h"

namespace parley::frontend::kserve {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr auto kWords =
    std::to_array<std::string_view>({"true", "false", "null", "NaN", "Infinity", "-Infinity"});

std::string_view Trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Whether a value that starts so is a number or one of kWords.
bool IsBare(char first) { return first != '"' && first != '[' && first != '{'; }

// simdjson refuses such a number, but the error should come from the tensor that it is meant for.
bool OverflowsDouble(std::string_view token) {
  double number = 0;
  return absl::SimpleAtod(token, &number) && std::isinf(number) &&
         absl::ascii_isdigit(token.back());
}

const JsonNode* NextSibling(const JsonNode* node) { return node + 1 + node->descendants; }

// Visits every value, since simdjson validates only what is read, and records where each lies.
class Indexer {
 public:
  // The copy has the padding that simdjson needs. Its brackets make any text a list's item, so a
  // fault is reported where it occurs, and not first as a missing last brace.
  Indexer(std::string_view text, std::vector<JsonNode>& nodes)
      : size_(text.size()),
        copy_(absl::StrCat("[", text, "]", std::string(simdjson::SIMDJSON_PADDING, ' '))),
        nodes_(nodes) {}

  absl::Status Run() {
    ondemand::parser parser;
    ondemand::document document;
    if (const auto error = parser.iterate(copy_.data(), size_ + 2, copy_.size()).get(document)) {
      return Malformed(error, "");
    }
    try {
      for (ondemand::value root : document.get_array()) {
        if (!nodes_.empty()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
        Add(root, 1);
      }
      if (nodes_.empty()) return Malformed(simdjson::EMPTY, "");
      if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      return absl::OkStatus();
    } catch (const simdjson::simdjson_error& fault) {
      if (fault.error() == simdjson::DEPTH_ERROR) return JsonTooDeep("the body");
      const char* at = nullptr;
      const size_t offset = document.current_location().get(at) ? size_ : OffsetOf(at);
      return Malformed(fault.error(),
                       absl::StrCat(" at byte ", std::min(offset, size_), " of ", size_));
    }
  }

 private:
  static absl::Status Malformed(simdjson::error_code error, std::string_view where) {
    // Keeps the first sentence of "CODE: Sentence. Advice for programmers."
    std::string_view cause = simdjson::error_message(error);
    cause.remove_prefix(cause.find(' ') + 1);
    return Invalid("the body is not valid JSON", where, ": ", cause.substr(0, cause.find(". ")));
  }

  uint32_t OffsetOf(const char* at) const { return at - copy_.data() - 1; }

  void AddNode(std::string_view token) {
    const char* const start = token.data();
    nodes_.push_back({OffsetOf(start), static_cast<uint32_t>(token.size())});
  }

  // With `joins`, a bare value extends the node of the one before it. Returns whether it is bare.
  bool Add(ondemand::value value, size_t depth, bool joins = false) {
    const std::string_view token = Trim(value.raw_json_token());
    const bool bare = token.empty() || IsBare(token[0]);
    if (bare && value.get_double().error() && std::ranges::count(kWords, token) == 0 &&
        !OverflowsDouble(token)) {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    }
    if (bare && joins) {
      nodes_.back().bytes = OffsetOf(token.end()) - nodes_.back().offset;
      return true;
    }
    AddNode(token);
    if (bare) return true;
    if (token[0] == '"') {
      value.get_string().value();
    } else {
      AddContents(value, token[0] == '{', depth);
    }
    return false;
  }

  void AddContents(ondemand::value container, bool is_object, size_t depth) {
    if (depth > JsonLimits().depth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
    const size_t index = nodes_.size() - 1;
    if (is_object) {
      for (ondemand::field field : container.get_object()) {
        AddNode(Trim(field.key_raw_json_token()));
        field.unescaped_key().value();
        Add(field.value(), depth + 1);
      }
    } else {
      bool bare = false;
      for (ondemand::value item : container.get_array()) bare = Add(item, depth + 1, bare);
    }
    JsonNode& node = nodes_[index];
    node.bytes = Trim({&copy_[node.offset + 1], container.current_location().value()}).size();
    node.descendants = nodes_.size() - index - 1;
  }

  const size_t size_;
  const std::string copy_;
  std::vector<JsonNode>& nodes_;
};

}  // namespace

absl::StatusOr<JsonDocument> JsonDocument::ParseObject(std::string_view text) {
  JsonDocument document;
  document.text_ = text;
  PARLEY_RETURN_IF_ERROR(Indexer(text, document.nodes_).Run());
  if (document.root().is(JsonView::Kind::kObject)) return document;
  return document.root().Refuse("the body", "a JSON object");
}

JsonView::Kind JsonView::kind() const {
  const char first = text_[0];
  if (first == '{') return Kind::kObject;
  if (first == '[') return Kind::kList;
  if (first == '"') return Kind::kString;
  if (first == 'n') return Kind::kNull;
  return first == 't' || first == 'f' ? Kind::kBool : Kind::kNumber;
}

std::string JsonView::String() const {
  if (IsBare(text_[0])) return std::string(text_);
  if (!is(Kind::kString)) {
    std::string compact(text_.size() + simdjson::SIMDJSON_PADDING, ' ');
    size_t size = 0;
    compact.resize(simdjson::minify(text_.data(), text_.size(), compact.data(), size) ? 0 : size);
    return compact;
  }
  if (text_.find('\\') == text_.npos) return std::string(text_.substr(1, text_.size() - 2));
  const simdjson::padded_string padded(text_);
  ondemand::parser parser;
  return std::string(parser.iterate(padded).get_string().value());
}

JsonView JsonView::Child(const JsonNode* child) const {
  return {text_.substr(child->offset - node_->offset, child->bytes), child};
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!is(Kind::kObject)) return {};
  for (const JsonNode* name = node_ + 1; name < NextSibling(node_); name = NextSibling(name + 1)) {
    if (Child(name).String() == key) return Child(name + 1);
  }
  return {};
}

absl::Status JsonView::ForEachItem(Visit visit) const {
  if (!is(Kind::kList)) return absl::OkStatus();
  for (const JsonNode* node = node_ + 1; node < NextSibling(node_); node = NextSibling(node)) {
    const JsonView child = Child(node);
    if (!IsBare(child.text_[0])) {
      PARLEY_RETURN_IF_ERROR(visit(child));
      continue;
    }
    for (const std::string_view item : absl::StrSplit(child.text_, ',')) {
      PARLEY_RETURN_IF_ERROR(visit({Trim(item), nullptr}));
    }
  }
  return absl::OkStatus();
}

absl::Status JsonView::ForEachMember(VisitMember visit) const {
  if (!is(Kind::kObject)) return absl::OkStatus();
  for (const JsonNode* name = node_ + 1; name < NextSibling(node_); name = NextSibling(name + 1)) {
    PARLEY_RETURN_IF_ERROR(visit(Child(name).String(), Child(name + 1)));
  }
  return absl::OkStatus();
}

absl::Status JsonView::ForEachLeaf(Visit visit) const {
  if (!is(Kind::kList)) return visit(*this);
  return ForEachItem([&](JsonView item) { return item.ForEachLeaf(visit); });
}

absl::Status JsonView::CheckIfGiven(Kind expected, std::string_view name) const {
  if (is(Kind::kNull) || is(expected)) return absl::OkStatus();
  return Refuse(name, expected == Kind::kList     ? "a list"
                      : expected == Kind::kObject ? "an object"
                      : expected == Kind::kString ? "a string"
                                                  : "true or false");
}

absl::Status JsonView::Refuse(std::string_view name, std::string_view expected) const {
  const std::string shown = is(Kind::kNull)     ? "missing or null"
                            : is(Kind::kList)   ? "a list"
                            : is(Kind::kObject) ? "an object"
                                                : Shorten(text_, 60);
  return Invalid(name, " is ", shown, ", but must be ", expected);
}

}  // namespace parley::frontend::kserve
