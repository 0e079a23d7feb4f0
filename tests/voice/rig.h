// A voice model on real sessions, with a fake recognizer and a fake network under them.
#pragma once

#include <algorithm>
#include <numeric>

#include "json/text.h"
#include "serving/harness.h"
#include "serving/models/voice/voice_model.h"
#include "session/rig.h"

namespace parley::test {

using namespace std::chrono_literals;
using Request = serving::InferRequest;
using Response = serving::InferResponse;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Responses = Harness::Responses;

inline constexpr float kPause = -1;
inline constexpr size_t kAnswerWords = 6;

inline std::string Field(const Response& response, const std::string& key) {
  if (!response.status.ok()) return key == "event" ? "error" : "";
  return Must(ParseJsonMembers(Output(response, "RESULT"), "RESULT"))[key];
}

// Repeats count once.
inline std::vector<std::string> Events(const Responses& responses) {
  std::vector<std::string> events;
  for (const Response& response : *responses) events.push_back(Field(response, "event"));
  events.erase(std::ranges::unique(events).begin(), events.end());
  return events;
}

inline std::string AnswerOf(const Responses& responses) {
  std::string text;
  for (const Response& response : *responses) {
    if (Field(response, "event") == "answer") text += Output(response, "text_output");
  }
  return text;
}

inline Request With(Request request, const char* name, serving::Parameter value) {
  request.parameters.emplace_back(name, std::move(value));
  return request;
}

inline Request WithSampling(Request request, const std::string& json) {
  request.inputs.push_back({"sampling_parameters", serving::DataType::kBytes, {1, 1}});
  serving::AppendBytesElement(json, request.inputs.back().data);
  return request;
}

class VoiceTest : public testing::Test {
 protected:
  VoiceTest() {
    // Each word of an answer depends on every token before it.
    runtime->brain = [](std::span<const TokenId> tokens, std::span<float> logits) {
      static const Tokens words = Encode(" cat dog sun sea red big old new car day man box top");
      static const TokenId line_break = TokenOf("\n");
      const size_t said = std::find(tokens.rbegin(), tokens.rend(), line_break) - tokens.rbegin();
      const auto mix = [](uint64_t hash, TokenId token) { return (hash * 31 + token) % 1'000'003; };
      const uint64_t hash = std::accumulate(tokens.begin(), tokens.end(), uint64_t{0}, mix);
      logits[said < kAnswerWords ? words[hash % words.size()] : SharedTokenizer()->end_ids()[0]] =
          0;
    };
    const auto loader = [this](const EngineOptions&) {
      return llm::MakeEngine({.runtime = runtime,
                              .tokenizer = SharedTokenizer(),
                              .chat_template = text::ChatTemplate::Load(SharedTokenizer()),
                              .executor = &h.executor});
    };
    chat = Must(serving::LlmModel::Load(serving::LanguageSpec("chat"), loader,
                                        {.speculation = Speculation::kOff}, h.executor));
    h.models.Replace("speech", {h.model});
    h.models.Replace("chat", {chat});
    h.model = Must(serving::VoiceModel::Load({"voice", "speech", "chat"}, h.models, h.clock));
  }
  ~VoiceTest() override { h.executor.RunAll(); }

  Request Audio(const std::vector<float>& samples, int flags = 0) const {
    Request request = Chunk(1U, flags, samples, carrier);
    request.outputs.clear();
    return request;
  }

  Responses Run(Request request) {
    Responses responses = h.Send(std::move(request));
    h.executor.RunAll();
    return responses;
  }

  // Stops once it has that many responses.
  Responses RunUntil(size_t count, Request request) {
    Responses responses = h.Send(std::move(request));
    while (responses->size() < count && h.executor.RunOne()) {
    }
    return responses;
  }

  // What a session of its own answers to these messages.
  std::string AnswerAsText(std::vector<Message> messages) {
    const auto session = Must(chat->engine().OpenSession({.messages = std::move(messages)}));
    Outcome<Answer> answer;
    session->DecodeAsync({}, nullptr, answer.Sink());
    h.executor.RunAll();
    return Must(*answer).text();
  }

  std::string LatestPrompt() const { return Spell(runtime->jobs.back()); }

  Harness h;
  const std::shared_ptr<FakeRuntime> runtime = std::make_shared<FakeRuntime>(h.executor, 1000);
  std::shared_ptr<serving::LlmModel> chat;
  std::shared_ptr<serving::Carrier> carrier = std::make_shared<serving::Carrier>();
};

}  // namespace parley::test
