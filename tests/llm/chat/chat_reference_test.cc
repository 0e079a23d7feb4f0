// The real chat model against what `transformers` gave for it. See ../make_references.py.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "parley/engine.h"
#include "support/status.h"
#include "support/temp_dir.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace parley {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;
using test::Must;

std::filesystem::path ChatModel() {
  const char* folder = std::getenv("PARLEY_TEST_LLM");
  if (folder == nullptr) throw std::runtime_error("PARLEY_TEST_LLM is not set; use ./dev test");
  return folder;
}

Json Reference(const char* part) {
  Json value = Json::parse(std::ifstream("tests/llm/references/chat.json")).at(part);
  if (value.empty()) throw std::runtime_error(std::string("the reference has no ") + part);
  return value;
}

TEST(ChatReference, TokenIdsMatch) {
  const auto tokenizer = Must(text::Tokenizer::Load(ChatModel()));
  for (const Json& entry : Reference("texts")) {
    const std::string text = entry.at("text");
    const Tokens ids = entry.at("ids");
    // transformers reads the spellings of control tokens in any text as those tokens.
    EXPECT_EQ(Must(tokenizer->Encode(Must(tokenizer->ParseControls(text)))).ids, ids) << text;
    if (text.find("<|") == std::string::npos) {
      EXPECT_EQ(Must(tokenizer->Encode(text, /*at_start=*/true)), ids) << text;
    }
    EXPECT_EQ(tokenizer->Decode(ids), entry.at("decoded").get<std::string>());
  }
}

TEST(ChatReference, RenderedTemplatesMatch) {
  const auto chat = Must(text::ChatTemplate::Load(Must(text::Tokenizer::Load(ChatModel()))));
  for (const Json& entry : Reference("templates")) {
    std::vector<text::ChatMessage> messages;
    for (const Json& message : entry.at("messages")) {
      messages.push_back({.role = message.at("role"), .content = message.at("content")});
    }
    const text::RenderOptions options{.add_generation_prompt = entry.at("generation_prompt")};
    EXPECT_EQ(Must(chat->Render(messages, options)).text, entry.at("text").get<std::string>());
  }
}

TEST(ChatReference, GreedyAnswersOfTwoTurnsMatchInFp32) {
  const test::TempDir cache;
  const auto engine =
      Must(Engine::Load(ChatModel(), {.precision = Precision::kFp32, .cache_dir = cache.path()}));
  const auto session = Must(engine->OpenSession({}));
  DecodeOptions options;
  options.max_tokens = Reference("answer_tokens").get<int>();
  options.sampling.temperature = 0;
  options.log_probabilities = 0;
  for (const Json& turn : Reference("turns")) {
    const Answer answer = Must(session->Generate(turn.at("question").get<std::string>(), options));
    const Candidate& candidate = answer.candidates.at(0);
    EXPECT_EQ(candidate.text, turn.at("answer").get<std::string>());
    EXPECT_EQ(answer.usage.prompt_tokens, std::ssize(turn.at("prompt_ids")));
    Tokens ids = turn.at("answer_ids");
    if (candidate.finish_reason == FinishReason::kEndToken) ids.pop_back();
    ASSERT_EQ(candidate.tokens, ids);
    for (size_t i = 0; i < ids.size(); ++i) {
      EXPECT_NEAR(candidate.scores.at(i).chosen.log_probability,
                  turn.at("log_probabilities").at(i).get<double>(), 1e-3);
    }
  }
}

}  // namespace
}  // namespace parley
