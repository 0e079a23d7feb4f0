// The outputs of a language model.
#include <algorithm>
#include <chrono>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "json/text.h"
#include "serving/chat/answers.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

std::string JsonMs(std::chrono::nanoseconds time) {
  return JsonNumber(std::chrono::duration<double, std::milli>(time).count());
}

std::string UsageMembers(const Usage& usage) {
  return absl::StrFormat(
      R"("step":%d,"prompt_tokens":%d,"cached_tokens":%d,"output_tokens":%d,)"
      R"("reasoning_tokens":%d,"guessed_tokens":%d,"accepted_guesses":%d,"encoded_media":%d,)"
      R"("timings":{"encoder_ms":%s,"first_token_ms":%s,"decode_ms":%s,)"
      R"("prefill_tokens_per_second":%s,"decode_tokens_per_second":%s})",
      usage.step, usage.prompt_tokens, usage.cached_tokens, usage.output_tokens,
      usage.reasoning_tokens, usage.guessed_tokens, usage.accepted_guesses, usage.encoded_media,
      JsonMs(usage.encoder_time), JsonMs(usage.time_to_first_token()), JsonMs(usage.decode_time),
      JsonNumber(usage.prefill_rate), JsonNumber(usage.decode_rate));
}

std::string CallsJson(const Delta& delta) {
  return JsonObjects(delta.calls, [](const CallPiece& piece) {
    return absl::StrCat(R"("index":)", piece.index, R"(,"arguments":)", JsonString(piece.arguments),
                        piece.name.empty() ? "" : R"(,"name":)" + JsonString(piece.name));
  });
}

// A tensor with an element for each item. `element` gives its bytes.
template <typename Items, typename Element>
Tensor Each(const char* name, DataType type, const Items& items, Element element) {
  Tensor tensor{.name = name, .type = type, .shape = {std::ssize(items)}};
  for (const auto& item : items) {
    if (type == DataType::kBytes) {
      AppendBytesElement(element(item), tensor.data);
    } else {
      tensor.data += element(item);
    }
  }
  return tensor;
}

std::string TokenMembers(const Engine& engine, const ScoredToken& token) {
  return absl::StrCat(R"("id":)", token.id, R"(,"logprob":)", JsonNumber(token.log_probability),
                      R"(,"token":)", JsonString(engine.TokenBytes(token.id)));
}

// Each of these gives the members of RESULT.
std::string Members(const Engine& engine, const Answer& answer, bool with_scores) {
  const auto token = [&](const ScoredToken& each) { return TokenMembers(engine, each); };
  const auto place = [&](const TokenScores& each) {
    return absl::StrCat(token(each.chosen), R"(,"top":)", JsonObjects(each.likeliest, token));
  };
  const auto candidate = [&](const Candidate& each) {
    return absl::StrCat(R"("finish_reason":")", FinishName(each.finish_reason),
                        R"(","token_ids":[)", absl::StrJoin(each.tokens, ","), "]",
                        with_scores ? R"(,"logprobs":)" + JsonObjects(each.scores, place) : "");
  };
  return absl::StrCat(UsageMembers(answer.usage), R"(,"candidates":)",
                      JsonObjects(answer.candidates, candidate));
}

std::string Members(const Engine& engine, const Scores& scores) {
  const auto token = [&](const ScoredToken& each) { return TokenMembers(engine, each); };
  const auto target = [&](const TargetScore& each) {
    return absl::StrCat(R"("score":)", JsonNumber(each.log_probability), R"(,"tokens":)",
                        each.tokens.size(), R"(,"logprobs":)", JsonObjects(each.tokens, token));
  };
  return absl::StrCat(UsageMembers(scores.usage), R"(,"targets":)",
                      JsonObjects(scores.targets, target));
}

std::string Members(const Engine& engine, const SessionState& state) {
  return absl::StrFormat(R"("step":%d,"context_length":%d,"turn_open":%v,"checkpoints":%s)",
                         state.step, engine.info().context_length, state.turn_open,
                         JsonStrings(state.checkpoints));
}

// vLLM's format: for each position an object by token id, in which the chosen token comes first.
std::string VllmScores(const Engine& engine, std::span<const TokenScores> scores) {
  return JsonObjects(scores, [&](const TokenScores& place) {
    const auto member = [&](const ScoredToken& token) {
      const auto found = std::ranges::find(place.likeliest, token.id, &ScoredToken::id);
      const std::string rank = found == place.likeliest.end()
                                   ? "null"
                                   : absl::StrCat(found - place.likeliest.begin() + 1);
      return absl::StrFormat(R"("%d":{"logprob":%s,"rank":%s,"decoded_token":%s})", token.id,
                             JsonNumber(token.log_probability), rank,
                             JsonString(engine.TokenBytes(token.id)));
    };
    std::string members = member(place.chosen);
    for (const ScoredToken& token : place.likeliest) {
      if (token.id != place.chosen.id) absl::StrAppend(&members, ",", member(token));
    }
    return members;
  });
}

void AddDeltas(const Engine& engine, LanguageOutputs& options, std::span<const Delta> deltas,
               std::vector<Tensor>& outputs) {
  options.score_sums.resize(deltas.size());
  for (const Delta& delta : deltas) {
    for (const TokenScores& token : delta.piece.scores) {
      options.score_sums[delta.piece.index] += token.chosen.log_probability;
    }
  }
  const auto add = [&](const char* name, DataType type, auto element) {
    if (options.Wants(name)) outputs.push_back(Each(name, type, deltas, element));
  };
  add("text_output", DataType::kBytes,
      [&](const Delta& each) { return options.echo + each.piece.text; });
  add("finish_reason", DataType::kBytes, [&](const Delta& each) {
    const std::string_view name = FinishName(each.piece.finish_reason, each.called);
    return name.empty() ? options.unfinished : name;
  });
  if (options.reasoning_if_any && !options.Wants("reasoning") &&
      !std::ranges::all_of(deltas, &std::string::empty, &Delta::reasoning)) {
    options.wanted.emplace_back("reasoning");
  }
  add("reasoning", DataType::kBytes, [](const Delta& each) { return each.reasoning; });
  add("tool_calls", DataType::kBytes, CallsJson);
  add("token_logprobs", DataType::kBytes,
      [&](const Delta& each) { return ScoresJson(engine, each.piece.scores); });
  add("logprobs", DataType::kBytes, [&](const Delta& each) {
    return options.with_scores ? VllmScores(engine, each.piece.scores) : "null";
  });
  add("cumulative_logprob", DataType::kFp32, [&](const Delta& each) {
    return BytesOf(static_cast<float>(options.score_sums[each.piece.index]));
  });
  add("num_output_tokens", DataType::kUint32,
      [](const Delta& each) { return BytesOf(static_cast<uint32_t>(each.piece.tokens.size())); });
}

}  // namespace

std::vector<Tensor> LanguageOutputs::Write(const Engine& engine, const GenerationEvent& event) {
  std::vector<Tensor> outputs;
  if (!event.deltas.empty()) AddDeltas(engine, *this, event.deltas, outputs);
  const auto* answer = std::get_if<Answer>(&event.result);
  const auto* scores = std::get_if<Scores>(&event.result);
  if (answer != nullptr) {
    for (const auto& [name, count] :
         {std::pair("num_input_tokens", answer->usage.prompt_tokens),
          std::pair("num_cached_tokens", answer->usage.cached_tokens)}) {
      if (Wants(name)) outputs.push_back({name, DataType::kUint32, {1}, BytesOf(count)});
    }
    if (Wants("prompt_logprobs")) {
      outputs.push_back(
          StringOutput("prompt_logprobs", ScoresJson(engine, answer->context), false));
    }
  }
  if (scores != nullptr && Wants("scores")) {
    outputs.push_back(Each("scores", DataType::kFp32, scores->targets, [](const TargetScore& each) {
      return BytesOf(static_cast<float>(each.log_probability));
    }));
  }
  if (!Wants("RESULT")) return outputs;

  std::string members;
  if (answer != nullptr) members = Members(engine, *answer, with_scores);
  if (scores != nullptr) members = Members(engine, *scores);
  if (const auto* usage = std::get_if<Usage>(&event.result)) members = UsageMembers(*usage);
  if (const auto* state = std::get_if<SessionState>(&event.result))
    members = Members(engine, *state);
  if (members.empty()) return outputs;
  outputs.push_back(StringOutput(
      "RESULT", absl::StrCat("{", members, R"(,"warnings":)", JsonStrings(warnings), "}"), false));
  return outputs;
}

}  // namespace parley::serving
