// Constraints on generated tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "text/tokenizer.h"

namespace parley::text {

// The longest schema, regex or Lark grammar, and the most that all choices may add up to.
inline constexpr size_t kMaxGrammarBytes = size_t{1} << 20;

struct Schema {
  std::string_view text;
  // If false, what no grammar can enforce is left out, and is not an error.
  bool strict = true;
};

// One output's place in a grammar. Used by one thread at a time; a clone is independent.
// After an error, which means a token that was not allowed or too much work (RESOURCE_EXHAUSTED),
// every later call fails too.
class Matcher {
 public:
  Matcher(Matcher&&) noexcept;
  Matcher& operator=(Matcher&&) noexcept;
  ~Matcher();

  Matcher Clone() const;

  // Bit `id % 32` of word `id / 32` is set if that token may come next. The tokenizer's end_ids()
  // are allowed where the output is complete. Words and bits past the vocabulary are cleared, and
  // there must be room for all of it.
  absl::Status FillMask(std::span<uint32_t> mask);

  // Takes an allowed token, which may be one of end_ids().
  absl::Status Consume(TokenId id);

  // The tokens that must come next, often none. They are not consumed.
  absl::StatusOr<std::vector<TokenId>> ForcedTokens();

  // The output so far is complete, though it may be able to go on.
  bool IsAccepting();
  // The output is complete and cannot go on.
  bool MustStop();

 private:
  friend class Grammar;

  struct Handle;
  explicit Matcher(std::unique_ptr<Handle> handle);

  std::unique_ptr<Handle> handle_;
};

// Immutable and thread-safe. A grammar that is wrong, unsupported, unsatisfiable or too large is
// INVALID_ARGUMENT. The first grammar of a tokenizer takes longer, since it indexes the vocabulary.
class Grammar {
 public:
  // Between its tokens, the JSON may have a space, or line breaks and a bounded indent.
  static absl::StatusOr<Grammar> FromJsonSchema(const Tokenizer& tokenizer, std::string_view schema,
                                                bool strict = true);
  // Must match the whole output.
  static absl::StatusOr<Grammar> FromRegex(const Tokenizer& tokenizer, std::string_view regex);
  static absl::StatusOr<Grammar> FromChoices(const Tokenizer& tokenizer,
                                             std::span<const std::string> choices);
  // The grammar calls the schemas @schema0, @schema1, and so on.
  static absl::StatusOr<Grammar> FromLark(const Tokenizer& tokenizer, std::string_view lark,
                                          std::span<const Schema> schemas = {});

  // A matcher at the start of the output. It may outlive the grammar and the tokenizer.
  Matcher Start() const { return start_->Clone(); }

 private:
  static absl::StatusOr<Grammar> Compile(const Tokenizer& tokenizer, int kind,
                                         std::string_view source,
                                         std::span<const Schema> schemas = {});

  std::shared_ptr<const Matcher> start_;
};

}  // namespace parley::text
