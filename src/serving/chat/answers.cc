#include "serving/chat/answers.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/utf8.h"
#include "json/text.h"

namespace parley::serving {

std::string_view FinishName(FinishReason reason, bool called) {
  if (reason == FinishReason::kNone) return "";
  if (reason == FinishReason::kLength) return "length";
  return called ? "tool_calls" : "stop";
}

std::string JsonNumber(double number) {
  return std::isfinite(number) ? absl::StrFormat("%.7g", number) : "null";
}

std::string ScoresJson(const Engine& engine, std::span<const TokenScores> scores) {
  const auto members = [&](const ScoredToken& token) {
    const std::string_view bytes = engine.TokenBytes(token.id);
    const auto as_number = [](std::string* list, unsigned char byte) {
      absl::StrAppend(list, int{byte});
    };
    return absl::StrCat(R"("token":)", JsonString(bytes), R"(,"logprob":)",
                        JsonNumber(token.log_probability), R"(,"bytes":[)",
                        absl::StrJoin(bytes, ",", as_number), "]");
  };
  return JsonObjects(scores, [&](const TokenScores& place) {
    return absl::StrCat(members(place.chosen), R"(,"top_logprobs":)",
                        JsonObjects(place.likeliest, members));
  });
}

std::string Detokenize(const Engine& engine, std::span<const TokenId> tokens) {
  std::string bytes;
  for (const TokenId token :
       tokens.first(std::min<size_t>(tokens.size(), engine.info().context_length))) {
    bytes += engine.TokenBytes(token);
  }
  std::string text;
  MoveCharacters(bytes, text);
  return bytes.empty() ? text : text.append(kReplacement);
}

}  // namespace parley::serving
