#include "frontend/openai/text/reply_writer.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/random_id.h"
#include "base/utf8.h"
#include "json/text.h"
#include "serving/chat/answers.h"

namespace parley::frontend::openai {
namespace {

// The rough size of the JSON for one token and its log-probability.
constexpr size_t kScoreBytes = 64;

// Only the first piece of a call has a name.
std::string CallsJson(std::span<const CallPiece> pieces, bool stream) {
  return JsonObjects(pieces, [&](const CallPiece& piece) {
    const std::string head =
        piece.name.empty()
            ? R"("function":{)"
            : absl::StrFormat(R"("id":"%s","type":"function","function":{"name":%s,)",
                              RandomId("call_"), JsonString(piece.name));
    return absl::StrCat(stream ? absl::StrCat(R"("index":)", piece.index, ",") : "", head,
                        R"("arguments":)", JsonString(piece.arguments), "}");
  });
}

size_t CountCharacters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Tokens are keys here, so those that are part of a character must stay distinct.
std::string NameOf(std::string_view bytes) {
  if (IsUtf8(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) absl::StrAppendFormat(&name, "\\x%02x", byte);
  return name;
}

// The log-probabilities of a plain completion, which come as a list for each property.
class ScoreColumns {
 public:
  explicit ScoreColumns(const Engine& engine) : engine_(engine) {}

  // Gives the token's length in characters.
  size_t Add(const TokenScores& place, size_t offset) {
    std::vector<std::string> members;
    std::set<std::string> names;
    const auto add = [&](const ScoredToken& token) {
      const auto [name, is_new] = names.insert(JsonString(NameOf(engine_.TokenBytes(token.id))));
      if (is_new) members.push_back(*name + ":" + serving::JsonNumber(token.log_probability));
    };
    std::ranges::for_each(place.likeliest, add);
    if (std::isfinite(place.chosen.log_probability)) add(place.chosen);
    const std::string_view bytes = engine_.TokenBytes(place.chosen.id);
    tokens_.push_back(JsonString(NameOf(bytes)));
    scores_.push_back(serving::JsonNumber(place.chosen.log_probability));
    likeliest_.push_back(members.empty() ? "null" : "{" + absl::StrJoin(members, ",") + "}");
    offsets_.push_back(offset);
    return CountCharacters(bytes);
  }

  // Gives the prompt's length. Offsets count back from its end, since tokens that are not in its
  // text may come first.
  size_t AddPrompt(std::span<const TokenScores> tokens, std::string_view text) {
    size_t left = 0;
    for (const TokenScores& each : tokens)
      left += CountCharacters(engine_.TokenBytes(each.chosen.id));
    const size_t length = text.empty() ? left : CountCharacters(text);
    for (const TokenScores& each : tokens) left -= Add(each, length - std::min(left, length));
    return length;
  }

  std::string Text() const {
    return absl::StrCat(R"({"tokens":[)", absl::StrJoin(tokens_, ","), R"(],"token_logprobs":[)",
                        absl::StrJoin(scores_, ","), R"(],"top_logprobs":[)",
                        absl::StrJoin(likeliest_, ","), R"(],"text_offset":[)",
                        absl::StrJoin(offsets_, ","), "]}");
  }

 private:
  const Engine& engine_;
  std::vector<std::string> tokens_;
  std::vector<std::string> scores_;
  std::vector<std::string> likeliest_;
  std::vector<size_t> offsets_;
};

}  // namespace

ReplyWriter::ReplyWriter(ReplyShape shape, std::string_view model, const Engine& engine)
    : shape_(std::move(shape)),
      engine_(engine),
      choices_(shape_.prompts.size() * shape_.candidates) {
  const char* chat = shape_.stream ? "chat.completion.chunk" : "chat.completion";
  head_ = absl::StrFormat(R"("id":"%s","object":"%s","created":%d,"model":%s)",
                          RandomId(shape_.api == TextApi::kChat ? "chatcmpl-" : "cmpl-"),
                          shape_.api == TextApi::kChat ? chat : "text_completion",
                          std::time(nullptr), JsonStringOrNull(model));
}

size_t ReplyWriter::BytesToWrite(size_t prompt, const serving::GenerationEvent& event) const {
  const auto* answer = std::get_if<Answer>(&event.result);
  const auto bytes_of = [](std::span<const TokenScores> scores) {
    return scores.empty() ? 0 : scores.size() * (scores.back().likeliest.size() + 1) * kScoreBytes;
  };
  size_t bytes = held_bytes_;
  for (const Delta& delta : event.deltas) {
    bytes += delta.piece.text.size() + delta.reasoning.size() + bytes_of(delta.piece.scores);
    for (const CallPiece& call : delta.calls) bytes += call.arguments.size();
    if (shape_.echo) bytes += shape_.prompts[prompt].bytes();
    if (answer != nullptr) bytes += bytes_of(answer->context);
  }
  return bytes;
}

std::vector<std::string> ReplyWriter::Add(size_t prompt, const serving::GenerationEvent& event) {
  std::span<const TokenScores> context;
  if (const auto* answer = std::get_if<Answer>(&event.result)) {
    prompt_tokens_ += answer->usage.prompt_tokens;
    cached_tokens_ += answer->usage.cached_tokens;
    reasoning_tokens_ += answer->usage.reasoning_tokens;
    context = answer->context;
    ++finished_prompts_;
  }
  std::vector<std::string> events;
  for (const Delta& delta : event.deltas) {
    const size_t index = prompt * shape_.candidates + delta.piece.index;
    completion_tokens_ += std::ssize(delta.piece.tokens);
    if (choices_[index].ended) continue;
    shape_.api == TextApi::kChat ? AddChat(index, delta, events)
                                 : AddPlain(index, delta, context, events);
    choices_[index].begun = true;
    choices_[index].ended = delta.piece.finish_reason != FinishReason::kNone;
  }
  if (!finished()) return events;
  if (!shape_.stream) {
    const auto append = [](std::string* json, const Choice& choice) { *json += choice.json; };
    events.push_back(Wrap(absl::StrJoin(choices_, ",", append), true));
    return events;
  }
  if (shape_.stream_usage) events.push_back(Wrap("", true));
  events.emplace_back("[DONE]");
  return events;
}

void ReplyWriter::AddChat(size_t index, const Delta& delta, std::vector<std::string>& events) {
  const Candidate& piece = delta.piece;
  const std::string_view finish = serving::FinishName(piece.finish_reason, delta.called);
  const auto emit = [&](std::string_view message, bool with_scores,
                        std::string_view finish_reason) {
    const std::string scores =
        with_scores && shape_.logprobs
            ? absl::StrCat(R"({"content":)", serving::ScoresJson(engine_, piece.scores),
                           R"(,"refusal":null})")
            : "null";
    Emit(
        index,
        absl::StrCat(shape_.stream ? R"("delta":{)" : R"("message":{)", message, R"(},"logprobs":)",
                     scores, R"(,"finish_reason":)", JsonStringOrNull(finish_reason)),
        events);
  };
  const bool calls = !delta.calls.empty();
  std::vector<std::string> members;
  if (!shape_.stream) members.emplace_back(R"("role":"assistant","refusal":null)");
  if (!piece.text.empty() || !shape_.stream) {
    members.push_back(R"("content":)" +
                      (piece.text.empty() && !calls ? R"("")" : JsonStringOrNull(piece.text)));
  }
  if (!delta.reasoning.empty()) {
    members.push_back(R"("reasoning_content":)" + JsonString(delta.reasoning));
  }
  if (calls) members.push_back(R"("tool_calls":)" + CallsJson(delta.calls, shape_.stream));
  if (!shape_.stream) return emit(absl::StrJoin(members, ","), true, finish);
  if (!choices_[index].begun) {
    emit(absl::StrCat(R"("role":"assistant","content":)", shape_.may_call ? "null" : R"("")"),
         false, "");
  }
  if (!members.empty() || !piece.scores.empty()) emit(absl::StrJoin(members, ","), true, "");
  if (!finish.empty()) emit("", false, finish);
}

void ReplyWriter::AddPlain(size_t index, const Delta& delta, std::span<const TokenScores> context,
                           std::vector<std::string>& events) {
  Choice& choice = choices_[index];
  const Candidate& piece = delta.piece;
  const Prompt& prompt = shape_.prompts[index / shape_.candidates];
  std::string text = piece.text;
  if (shape_.echo && !choice.begun) {
    text.insert(0, prompt.text + serving::Detokenize(engine_, prompt.tokens));
  }
  ScoreColumns scores(engine_);
  if (shape_.logprobs) {
    if (!choice.begun) choice.characters = scores.AddPrompt(context, prompt.text);
    for (const TokenScores& each : piece.scores) {
      choice.characters += scores.Add(each, choice.characters);
    }
  }
  const std::string_view finish = serving::FinishName(piece.finish_reason);
  if (text.empty() && finish.empty() && piece.scores.empty()) return;
  Emit(index,
       absl::StrCat(R"("text":)", JsonString(text), R"(,"logprobs":)",
                    shape_.logprobs ? scores.Text() : "null", R"(,"finish_reason":)",
                    JsonStringOrNull(finish)),
       events);
}

void ReplyWriter::Emit(size_t index, std::string_view members, std::vector<std::string>& events) {
  std::string choice = absl::StrCat(R"({"index":)", index, ",", members, "}");
  if (shape_.stream) return events.push_back(Wrap(choice, false));
  held_bytes_ += choice.size();
  choices_[index].json = std::move(choice);
}

std::string ReplyWriter::Wrap(std::string_view choices, bool with_usage) const {
  std::string json = absl::StrCat("{", head_, R"(,"choices":[)", choices, "]");
  if (with_usage) {
    absl::StrAppendFormat(
        &json,
        R"(,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,)"
        R"("prompt_tokens_details":{"cached_tokens":%d},)"
        R"("completion_tokens_details":{"reasoning_tokens":%d}})",
        prompt_tokens_, completion_tokens_, prompt_tokens_ + completion_tokens_, cached_tokens_,
        reasoning_tokens_);
  } else if (shape_.stream_usage) {
    json += R"(,"usage":null)";
  }
  json += '}';
  return json;
}

}  // namespace parley::frontend::openai
