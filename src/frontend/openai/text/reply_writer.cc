#include "frontend/openai/text/reply_writer.h"

#include <algorithm>
#include <cstring>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/utf8.h"
#include "frontend/common/requests.h"
#include "json/json.h"
#include "serving/json.h"

namespace parley::frontend::openai {
namespace {

std::string_view DataOf(const serving::Response& response, std::string_view name) {
  const auto output = std::ranges::find(response.outputs, name, &serving::Tensor::name);
  return output == response.outputs.end() ? std::string_view() : output->data;
}

int64_t SumOf(const serving::Response& response, std::string_view name) {
  int64_t sum = 0;
  uint32_t count = 0;
  for (auto data = DataOf(response, name); !data.empty(); data.remove_prefix(sizeof(count))) {
    std::memcpy(&count, data.data(), sizeof(count));
    sum += count;
  }
  return sum;
}

std::string TextOrNull(std::string_view text) {
  if (text.empty()) return "null";
  std::string json;
  serving::AppendJsonString(text, json);
  return json;
}

// Only the first piece of a call has a name.
std::string CallsJson(std::string_view pieces, bool stream) {
  Json calls = Json::array();
  for (const Json& piece : Json::parse(pieces)) {
    Json& call = calls.emplace_back();
    if (stream) call["index"] = piece.at("index");
    if (const Json* name = Member(piece, "name")) {
      call["id"] = RandomId("call_");
      call["type"] = "function";
      call["function"]["name"] = *name;
    }
    call["function"]["arguments"] = piece.at("arguments");
  }
  return JsonText(calls);
}

size_t CountCharacters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string BytesOf(const Json& token) {
  std::string bytes;
  for (const Json& byte : token.at("bytes")) bytes += static_cast<char>(byte.get<int>());
  return bytes;
}

// Tokens are keys here, so those that are part of a character must stay distinct.
std::string NameOf(const Json& token) {
  std::string bytes = BytesOf(token);
  if (IsUtf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) absl::StrAppendFormat(&name, "\\x%02x", byte);
  return name;
}

// The log-probabilities of a plain completion, which come as a list for each property.
class ScoreColumns {
 public:
  void Add(const Json& token, size_t offset) {
    const Json& score = token.at("logprob");
    Json likeliest;
    for (const Json& other : token.at("top_logprobs"))
      likeliest[NameOf(other)] = other.at("logprob");
    if (!score.is_null()) likeliest[NameOf(token)] = score;
    tokens_.push_back(JsonText(NameOf(token)));
    scores_.push_back(JsonText(score));
    likeliest_.push_back(JsonText(likeliest));
    offsets_.push_back(offset);
  }

  // Gives the prompt's length. Offsets count back from its end, since tokens that are not in its
  // text may come first.
  size_t AddPrompt(const Json& tokens, std::string_view text) {
    size_t left = 0;
    for (const Json& token : tokens) left += CountCharacters(BytesOf(token));
    const size_t length = text.empty() ? left : CountCharacters(text);
    for (const Json& token : tokens) {
      Add(token, length - std::min(left, length));
      left -= CountCharacters(BytesOf(token));
    }
    return length;
  }

  std::string Text() const {
    return absl::StrCat(R"({"tokens":[)", absl::StrJoin(tokens_, ","), R"(],"token_logprobs":[)",
                        absl::StrJoin(scores_, ","), R"(],"top_logprobs":[)",
                        absl::StrJoin(likeliest_, ","), R"(],"text_offset":[)",
                        absl::StrJoin(offsets_, ","), "]}");
  }

 private:
  std::vector<std::string> tokens_;
  std::vector<std::string> scores_;
  std::vector<std::string> likeliest_;
  std::vector<size_t> offsets_;
};

}  // namespace

// What one response has for one choice. The lists are JSON.
struct ReplyWriter::News {
  std::string_view text;
  std::string_view finish_reason;
  std::string_view calls;
  std::string_view scores;
  std::string_view prompt_scores;
};

ReplyWriter::ReplyWriter(ReplyShape shape, std::string_view model)
    : shape_(std::move(shape)), choices_(shape_.prompts.size() * shape_.candidates) {
  const char* chat = shape_.stream ? "chat.completion.chunk" : "chat.completion";
  head_ = absl::StrFormat(R"("id":"%s","object":"%s","created":%d,"model":%s)",
                          RandomId(shape_.api == TextApi::kChat ? "chatcmpl-" : "cmpl-"),
                          shape_.api == TextApi::kChat ? chat : "text_completion",
                          std::time(nullptr), TextOrNull(model));
}

std::vector<std::string> ReplyWriter::Add(size_t prompt, const serving::Response& response) {
  prompt_tokens_ += SumOf(response, "num_input_tokens");
  cached_tokens_ += SumOf(response, "num_cached_tokens");
  completion_tokens_ += SumOf(response, "num_output_tokens");
  News all{DataOf(response, "text_output"), DataOf(response, "finish_reason"),
           DataOf(response, "tool_calls"), DataOf(response, "token_logprobs"),
           BytesOutput(response, "prompt_logprobs")};
  const auto take = [](std::string_view& data, std::string_view none) {
    return serving::TakeBytesElement(data).value_or(none);
  };
  std::vector<std::string> events;
  for (int i = 0; i < shape_.candidates; ++i) {
    const size_t index = prompt * shape_.candidates + i;
    const News news{take(all.text, ""), take(all.finish_reason, ""), take(all.calls, "[]"),
                    take(all.scores, "[]"), all.prompt_scores};
    if (choices_[index].ended) continue;
    shape_.api == TextApi::kChat ? AddChat(index, news, events) : AddPlain(index, news, events);
    choices_[index].begun = true;
    choices_[index].ended = !news.finish_reason.empty();
  }
  if (response.final) ++finished_prompts_;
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

void ReplyWriter::AddChat(size_t index, const News& news, std::vector<std::string>& events) {
  const auto emit = [&](std::string_view message, bool with_scores,
                        std::string_view finish_reason) {
    const std::string scores =
        with_scores && shape_.logprobs
            ? absl::StrCat(R"({"content":)", news.scores, R"(,"refusal":null})")
            : "null";
    Emit(
        index,
        absl::StrCat(shape_.stream ? R"("delta":{)" : R"("message":{)", message, R"(},"logprobs":)",
                     scores, R"(,"finish_reason":)", TextOrNull(finish_reason)),
        events);
  };
  const bool calls = news.calls != "[]";
  std::vector<std::string> members;
  if (!shape_.stream) members.emplace_back(R"("role":"assistant","refusal":null)");
  if (!news.text.empty() || !shape_.stream) {
    members.push_back(R"("content":)" +
                      (news.text.empty() && !calls ? R"("")" : TextOrNull(news.text)));
  }
  if (calls) members.push_back(R"("tool_calls":)" + CallsJson(news.calls, shape_.stream));
  if (!shape_.stream) return emit(absl::StrJoin(members, ","), true, news.finish_reason);
  if (!choices_[index].begun) {
    emit(absl::StrCat(R"("role":"assistant","content":)", shape_.may_call ? "null" : R"("")"),
         false, "");
  }
  if (!members.empty() || news.scores != "[]") emit(absl::StrJoin(members, ","), true, "");
  if (!news.finish_reason.empty()) emit("", false, news.finish_reason);
}

void ReplyWriter::AddPlain(size_t index, const News& news, std::vector<std::string>& events) {
  Choice& choice = choices_[index];
  const std::string& prompt = shape_.prompts[index / shape_.candidates];
  const std::string text = absl::StrCat(shape_.echo && !choice.begun ? prompt : "", news.text);
  ScoreColumns scores;
  if (shape_.logprobs) {
    if (!choice.begun) {
      choice.characters =
          scores.AddPrompt(Json::parse(shape_.echo ? news.prompt_scores : "[]"), prompt);
    }
    for (const Json& token : Json::parse(news.scores)) {
      scores.Add(token, choice.characters);
      choice.characters += CountCharacters(BytesOf(token));
    }
  }
  if (text.empty() && news.finish_reason.empty() && news.scores == "[]") return;
  Emit(index,
       absl::StrCat(R"("text":)", JsonText(text), R"(,"logprobs":)",
                    shape_.logprobs ? scores.Text() : "null", R"(,"finish_reason":)",
                    TextOrNull(news.finish_reason)),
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
        R"("prompt_tokens_details":{"cached_tokens":%d}})",
        prompt_tokens_, completion_tokens_, prompt_tokens_ + completion_tokens_, cached_tokens_);
  } else if (shape_.stream_usage) {
    json += R"(,"usage":null)";
  }
  json += '}';
  return json;
}

}  // namespace parley::frontend::openai
