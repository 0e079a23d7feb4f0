#include "frontend/openai/audio/transcript_json.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

std::string LogprobItem(std::string_view token, double logprob) {
  std::string bytes;
  for (const unsigned char byte : token) AppendItem(absl::StrCat(int{byte}), bytes);
  return absl::StrFormat(R"({"token":%s,"logprob":%.5f,"bytes":[%s]})", JsonString(token), logprob,
                         bytes);
}

}  // namespace

void AppendItem(std::string_view item, std::string& items) {
  absl::StrAppend(&items, items.empty() ? "" : ",", item);
}

double LogProbability(const Word& word) {
  constexpr float kLeast = 1e-9F;
  return std::log(word.confidence > kLeast ? std::min(word.confidence, 1.0F) : kLeast);
}

void TranscriptText::Add(std::span<const Word> words) {
  for (const Word& word : words) {
    const std::string token = absl::StrCat(text_.empty() || word.attached ? "" : " ", word.text);
    text_ += token;
    if (with_logprobs_) AppendItem(LogprobItem(token, LogProbability(word)), logprobs_);
  }
}

void TranscriptText::Add(const Transcript& utterance) {
  Add(utterance.words);
  if (!utterance.words.empty() && !utterance.language.empty() &&
      std::ranges::count(languages_, utterance.language) == 0) {
    languages_.push_back(utterance.language);
  }
}

void TranscriptText::StartTurn(int channel) {
  absl::StrAppend(&text_, text_.empty() ? "[" : "\n[", channel, "]");
}

std::string TranscriptText::Details() const {
  const auto code = [](const std::string& language) { return R"("code":)" + JsonString(language); };
  std::string members;
  if (!languages_.empty()) members = R"(,"languages":)" + JsonObjects(languages_, code);
  if (with_logprobs_) absl::StrAppend(&members, R"(,"logprobs":[)", logprobs_, "]");
  return members;
}

// Whole seconds, as OpenAI counts them.
std::string UsageMember(double seconds) {
  return absl::StrCat(R"(,"usage":{"type":"duration","seconds":)",
                      static_cast<int64_t>(std::ceil(seconds - 1e-6)), "}");
}

}  // namespace parley::frontend::openai
