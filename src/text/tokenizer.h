// Text to tokens and back, as a model's folder describes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::text {

using TokenId = int32_t;

// The longest text that is encoded or rendered at once.
inline constexpr size_t kMaxTextBytes = size_t{4} << 20;

// Bytes [begin, end) of a Prompt's text, which stand for one control token.
struct ControlRange {
  size_t begin = 0;
  size_t end = 0;
  TokenId id = 0;
  bool operator==(const ControlRange&) const = default;
};

// Text in which only the listed ranges are control tokens. Anything else that looks like one is
// text.
struct Prompt {
  std::string text;
  std::vector<ControlRange> controls;  // in order
  bool operator==(const Prompt&) const = default;
};

// How many leading bytes are the same in text and in control tokens. It never falls inside a
// control token or a character.
size_t CommonPrefix(const Prompt& a, const Prompt& b);

struct Encoding {
  std::vector<TokenId> ids;
  // For each token, the offset in the whole text at which it ends. They never decrease. Tokens that
  // share one character all have that character's end, and belong together.
  std::vector<size_t> ends;
};

// What generation_config.json recommends.
struct SamplerDefaults {
  std::optional<bool> do_sample;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

// Immutable and thread-safe.
//
// Control tokens are those that tokenizer.json flags as special, and other added tokens that mark a
// role or a turn (`<|...|>`, `<start_of_turn>`, `<tool_response>`). Plain text never yields one.
// `<think>` and `<tool_call>`, which models write, are ordinary tokens.
class Tokenizer {
 public:
  // Needs tokenizer.json, or Whisper's vocab.json and merges.txt. Also reads the tokenizer config,
  // special tokens and chat template, generation_config.json and config.json, where they exist.
  static absl::StatusOr<std::shared_ptr<const Tokenizer>> Load(const std::filesystem::path& folder);

  ~Tokenizer();

  // Text that is not UTF-8, or is longer than kMaxTextBytes, is INVALID_ARGUMENT.

  // Plain text. `at_start` begins a sequence: it adds start_ids(), and the leading space that some
  // SentencePiece models put there. Otherwise the tokens' bytes are the text, for appending.
  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text, bool at_start) const;

  // The prompt from that byte offset on, which is inside neither a control token nor a character.
  // Adds no start_ids(), since templates write their own.
  absl::StatusOr<Encoding> Encode(const Prompt& prompt, size_t from = 0) const;

  // Plain text as an encoder takes it: with all the tokens that the model puts around a text, and
  // with the token for unknown words.
  absl::StatusOr<std::vector<TokenId>> EncodeWhole(std::string_view text) const;

  // For trusted text only: each spelling of a control token in it becomes that token.
  absl::StatusOr<Prompt> ParseControls(std::string text) const;

  // One more than the highest id. A model's logits may be longer.
  int size() const { return static_cast<int>(is_control_.size()); }

  // The bytes that a token adds to a text, which may be part of a character. A control token has
  // its spelling, and an id outside the vocabulary has none.
  std::string_view Bytes(TokenId id) const;
  // The tokens' bytes, joined.
  std::string Decode(std::span<const TokenId> ids) const;
  bool IsControl(TokenId id) const;
  // By its spelling in tokenizer.json.
  std::optional<TokenId> Find(std::string_view token) const;

  // What the tokenizer puts before a plain text: the beginning-of-text token, or nothing.
  std::span<const TokenId> start_ids() const { return start_ids_; }
  std::optional<TokenId> bos_id() const { return bos_id_; }
  // Each of these ends an answer.
  std::span<const TokenId> end_ids() const { return end_ids_; }
  const SamplerDefaults& sampler_defaults() const { return sampler_defaults_; }

 private:
  friend class ChatTemplate;
  friend class Grammar;

  Tokenizer() = default;

  struct Handle;
  std::unique_ptr<Handle> handle_;
  std::string bytes_;
  std::vector<uint32_t> offsets_;  // of each token in bytes_, and of the end
  std::vector<bool> is_control_;
  std::vector<TokenId> start_ids_;
  std::optional<TokenId> bos_id_;
  std::vector<TokenId> end_ids_;
  SamplerDefaults sampler_defaults_;
};

}  // namespace parley::text
