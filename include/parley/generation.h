// What the calls of a language-model session take and give. The calls are in parley/engine.h.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace parley {

using TokenId = int32_t;

// What a model's processor in `transformers` makes of a file, without a batch dimension.
struct MediaTensor {
  // An image is [tiles, 3, size, size], and a clip [bins, frames].
  std::vector<int64_t> shape;
  std::vector<float> values;
  // The grid of an image's tiles, without the last, which shows the whole. Both 0 for one tile.
  int tile_rows = 0;
  int tile_columns = 0;
  // The frames of a clip that come before its padding; 0 is all.
  int valid_frames = 0;
};

struct Part {
  enum class Kind { kText, kTokens, kImage, kAudio };

  // UTF-8. It stays text, even where it spells a special token.
  static Part Text(std::string text) { return {Kind::kText, std::move(text), {}}; }
  // For a session without a chat template, and for the targets of Score.
  static Part Tokens(std::vector<TokenId> tokens) { return {Kind::kTokens, {}, std::move(tokens)}; }
  // Encoded files. A text-only model refuses them.
  static Part Image(std::string file) { return {Kind::kImage, std::move(file), {}}; }
  static Part Audio(std::string file) { return {Kind::kAudio, std::move(file), {}}; }
  static Part ImageTensor(MediaTensor tensor) {
    return {Kind::kImage, {}, {}, std::make_shared<const MediaTensor>(std::move(tensor))};
  }
  static Part AudioTensor(MediaTensor tensor) {
    return {Kind::kAudio, {}, {}, std::make_shared<const MediaTensor>(std::move(tensor))};
  }

  Kind kind = Kind::kText;
  std::string bytes;
  std::vector<TokenId> tokens;
  std::shared_ptr<const MediaTensor> tensor;  // in the place of a file
};

struct Content {
  Content() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that a call can take plain text.
  Content(const char* text) : parts{Part::Text(text)} {}
  Content(std::string text) { parts.push_back(Part::Text(std::move(text))); }
  Content(Part part) { parts.push_back(std::move(part)); }
  Content(std::vector<Part> list) : parts(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Part> parts;
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool"
  Content content;
  // Empty, or a JSON object of more fields for the chat template, such as `tool_calls`.
  std::string fields;
};

// Applied in this order: bias, penalties, the constraint, temperature, top-k, top-p, min-p.
struct Sampling {
  static constexpr float kMaxTemperature = 100;

  float temperature = 1;  // 0 is greedy
  int top_k = 0;          // 0 is off
  float top_p = 1;
  float min_p = 0;
  // Divides the logit of each token of the context and the answer (or multiplies a negative one).
  float repetition_penalty = 1;
  // Subtracted from the logit of each token of the answer: once, and once for each occurrence.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<TokenId, float> bias;  // added to logits; minus infinity bans a token
  std::optional<uint64_t> seed;
};

// A constraint of your own on one candidate. It is called on worker threads, one call at a time,
// and holds up the batch, so it must be quick. An error or an exception fails the call.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  // Sets bit `id % 32` of `mask[id / 32]`, which comes zeroed, for each token that may come next.
  // Allow one of EngineInfo::end_tokens where the answer may end.
  virtual absl::Status Allow(std::span<uint32_t> mask) = 0;
  // Gets each token of the answer, forced ones included.
  virtual absl::Status Accept(TokenId token) = 0;
  // The tokens that must come next, if any. They are appended without sampling.
  virtual std::vector<TokenId> Forced() { return {}; }
};

struct JsonSchema {
  std::string text;
  // If false, what no grammar can enforce is left to the model, and is not an error.
  bool strict = true;
};
struct Regex {
  std::string text;
};
struct Choice {
  std::vector<std::string> texts;
};
struct LarkGrammar {
  std::string text;
  std::vector<JsonSchema> schemas;  // which the text calls @schema0, @schema1, and so on
};
// Called for each candidate, and again if what its constraint took turns out to open reasoning.
using ConstraintFactory = std::function<std::unique_ptr<TokenConstraint>()>;
using Constraint =
    std::variant<std::monostate, JsonSchema, Regex, Choice, LarkGrammar, ConstraintFactory>;

// Where the draft tokens of speculative decoding come from. They never change the answer.
enum class Speculation {
  kAuto,  // lookup; and the draft model, if there is one, where lookup finds little
  kOff,
  kLookup,  // prompt lookup: what followed the latest n-gram earlier in the session
  kDraft,
};

struct DecodeOptions {
  static constexpr int kMaxCandidates = 64;
  static constexpr int kMaxAlternatives = 20;
  static constexpr size_t kMaxStops = 64;         // of each kind
  static constexpr size_t kMaxStopLength = 1024;  // bytes or tokens

  // The limit for each candidate. An answer also ends at the session's limits.
  std::optional<int> max_tokens;
  int candidates = 1;
  Sampling sampling;
  // An answer ends before the first of these. Stop strings do not apply to reasoning.
  std::vector<std::string> stop_strings;
  std::vector<std::vector<TokenId>> stop_sequences;
  // Go on past the model's end tokens, so that a benchmark gets exactly max_tokens.
  bool ignore_end_tokens = false;
  // Report each token's log-probability, and this many of the likeliest tokens in its place.
  std::optional<int> log_probabilities;
  Constraint constraint;  // on the text that follows any reasoning
  Speculation speculation = Speculation::kAuto;
  // Report log-probabilities for the context too, which is then computed whatever the cache holds.
  // max_tokens may then be 0.
  bool score_context = false;
  // After this many tokens of reasoning, the model is made to answer.
  std::optional<int> max_reasoning_tokens;
};

struct ScoredToken {
  TokenId id = 0;
  float log_probability = 0;  // the model's own: at temperature 1, before bias and penalties
};

struct TokenScores {
  ScoredToken chosen;
  std::vector<ScoredToken> likeliest;
};

enum class FinishReason {
  kNone,  // the candidate goes on
  kEndToken,
  kStop,  // a stop string or sequence
  kLength,
  kInterrupted,
};

// A whole answer, or the new piece of one while it streams. The pieces add up to the whole.
struct Candidate {
  int index = 0;
  std::string text;  // valid UTF-8
  // Without the end token or the stop sequence. The last may reach into a stop string.
  std::vector<TokenId> tokens;
  std::vector<TokenScores> scores;  // one for each token, if log_probabilities is set
  FinishReason finish_reason = FinishReason::kNone;
  // What a chat model thought before the text, without its markers. `tokens` spells both.
  std::string reasoning;
};

// The figures of one call.
struct Usage {
  int step = 0;              // the tokens that the session holds after the call
  int prompt_tokens = 0;     // the whole context, without the answer or the targets
  int cached_tokens = 0;     // the prompt tokens that were already in the KV cache
  int output_tokens = 0;     // of all candidates, with end tokens and stops; or of all targets
  int reasoning_tokens = 0;  // a part of output_tokens
  int guessed_tokens = 0;
  int accepted_guesses = 0;
  std::chrono::nanoseconds queue_time{0};    // behind the session's earlier calls
  std::chrono::nanoseconds prefill_time{0};  // from then to the first token
  std::chrono::nanoseconds decode_time{0};   // from the first token to the last

  std::chrono::nanoseconds time_to_first_token() const { return queue_time + prefill_time; }
  // Computed tokens a second. The first step of each candidate counts as prefill.
  double prefill_rate = 0;
  double decode_rate = 0;

  int encoded_media = 0;  // the images and clips that went through an encoder, and not a cache
  // The time to decode, prepare and encode those media. It is a part of prefill_time.
  std::chrono::nanoseconds encoder_time{0};
};

struct Answer {
  std::vector<Candidate> candidates;
  Usage usage;
  // With score_context, for each token of the context. Nothing predicts the first, so it has NaN.
  std::vector<TokenScores> context;

  const std::string& text() const { return candidates.front().text; }
};

struct TargetScore {
  double log_probability = 0;  // the sum over its tokens
  std::vector<ScoredToken> tokens;
};

struct Scores {
  std::vector<TargetScore> targets;
  Usage usage;
};

struct SessionState {
  int step = 0;                          // the number of tokens in the session
  bool turn_open = false;                // whether Decode may come next
  std::vector<std::string> checkpoints;  // oldest first
  // Enough to rebuild the session: its messages, or its tokens if it has no chat template. Media
  // are parts of the messages; among the tokens they are only placeholders.
  std::vector<Message> messages;
  std::vector<TokenId> tokens;
};

}  // namespace parley
