#include "cli/chat/conversation.h"

#include <chrono>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/common/fetch.h"
#include "json/text.h"
#include "parley/client/session.h"
#include "parley/engine.h"
#include "serving/chat/media_markers.h"

namespace parley::cli {
namespace {

TurnStats StatsOf(const Answer& answer) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const Usage& usage = answer.usage;
  return {.session_tokens = usage.step,
          .prompt_tokens = usage.prompt_tokens,
          .cached_tokens = usage.cached_tokens,
          .output_tokens = usage.output_tokens,
          .encoded_media = usage.encoded_media,
          .encoder_ms = Milliseconds(usage.encoder_time).count(),
          .first_token_ms = Milliseconds(usage.time_to_first_token()).count(),
          .prefill_rate = usage.prefill_rate,
          .decode_rate = usage.decode_rate,
          .reached_limit = answer.candidates.front().finish_reason == FinishReason::kLength};
}

// A statistic that the server's RESULT lacks stays 0.
TurnStats StatsOf(const client::Answer& answer) {
  using Members = std::map<std::string, std::string>;
  Members members = ParseJsonMembers(answer.json, "RESULT").value_or(Members());
  members.merge(ParseJsonMembers(members["timings"], "timings").value_or(Members()));
  const auto whole = [&](const char* key) {
    int value = 0;
    return absl::SimpleAtoi(members[key], &value) ? value : 0;
  };
  const auto real = [&](const char* key) {
    double value = 0;
    return absl::SimpleAtod(members[key], &value) ? value : 0;
  };
  return {.session_tokens = whole("step"),
          .prompt_tokens = whole("prompt_tokens"),
          .cached_tokens = whole("cached_tokens"),
          .output_tokens = whole("output_tokens"),
          .encoded_media = whole("encoded_media"),
          .encoder_ms = real("encoder_ms"),
          .first_token_ms = real("first_token_ms"),
          .prefill_rate = real("prefill_tokens_per_second"),
          .decode_rate = real("decode_tokens_per_second"),
          .reached_limit = answer.finish_reasons == std::vector<std::string>{"length"}};
}

class LocalConversation final : public Conversation {
 public:
  LocalConversation(EngineInfo engine, std::unique_ptr<Session> session, DecodeOptions decode)
      : engine_(std::move(engine)), session_(std::move(session)), decode_(std::move(decode)) {}

  void Send(UserMessage message, OnText on_text, OnDone on_done) override {
    absl::StatusOr<Content> content = serving::PlaceMedia(message.text, std::move(message.images),
                                                          std::move(message.audio), engine_);
    if (!content.ok()) return on_done(content.status());
    session_->GenerateAsync(
        *std::move(content), decode_,
        [on_text = std::move(on_text)](const Candidate& piece) {
          on_text(piece.reasoning, piece.text);
        },
        [on_done = std::move(on_done)](const absl::StatusOr<Answer>& answer) {
          on_done(answer.ok() ? absl::StatusOr<TurnStats>(StatsOf(*answer)) : answer.status());
        });
  }

  void Cancel() override { session_->Cancel(); }

  absl::Status Checkpoint(std::string label) override {
    return session_->Checkpoint(std::move(label)).status();
  }
  absl::Status Rewind(std::string label) override {
    return session_->Rewind(std::move(label)).status();
  }

 private:
  const EngineInfo engine_;
  const std::unique_ptr<Session> session_;
  const DecodeOptions decode_;
};

class RemoteConversation final : public Conversation {
 public:
  RemoteConversation(client::Client client, client::Session session, client::Sampling sampling)
      : client_(std::move(client)), session_(std::move(session)), sampling_(std::move(sampling)) {}

  void Send(UserMessage message, OnText on_text, OnDone on_done) override {
    const client::Status sent = session_.Submit(
        {.text = std::move(message.text),
         .images = std::move(message.images),
         .audio = std::move(message.audio),
         .sampling = sampling_},
        [on_done](const client::StatusOr<client::Answer>& answer) {
          on_done(answer.ok() ? absl::StatusOr<TurnStats>(StatsOf(*answer))
                              : FromClient(answer.status()));
        },
        [on_text = std::move(on_text)](const client::Answer& piece) {
          on_text(piece.reasoning.empty() ? "" : piece.reasoning.front(), piece.text());
        });
    if (!sent.ok()) on_done(FromClient(sent));
  }

  // If the cancellation cannot be sent, the stream has ended, and so has the answer.
  void Cancel() override { session_.Cancel(); }

  absl::Status Checkpoint(std::string label) override {
    return FromClient(session_.Checkpoint(std::move(label)));
  }
  absl::Status Rewind(std::string label) override {
    return FromClient(session_.Rewind(std::move(label)));
  }

 private:
  const client::Client client_;
  client::Session session_;
  const client::Sampling sampling_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Conversation>> OpenLocalConversation(
    const ConversationOptions& options, const serving::LlmSettings& settings) {
  EngineOptions engine_options;
  DecodeOptions decode{.max_tokens = options.max_tokens};
  settings.ApplyTo(engine_options, decode.speculation);
  PARLEY_ASSIGN_OR_RETURN(const auto engine,
                          LoadEngine(options.model, engine_options, ShowDownloads()));
  for (const std::string& note : engine->info().notes) {
    LogInfo(absl::StrCat(options.model, ": ", note));
  }
  decode.sampling = engine->info().suggested_sampling;
  decode.sampling.temperature = static_cast<float>(options.temperature);
  decode.sampling.seed = options.seed;
  if (!options.json_schema.empty()) decode.constraint = JsonSchema{options.json_schema};

  SessionOptions session_options{.chat_template = engine->info().has_chat_template,
                                 .reasoning_effort = options.reasoning_effort};
  if (!session_options.chat_template) {
    LogWarning(absl::StrCat(options.model, " has no chat template, so it only continues text"));
  }
  if (!options.system.empty()) session_options.messages.push_back({"system", options.system});
  PARLEY_ASSIGN_OR_RETURN(auto session, engine->OpenSession(std::move(session_options)));
  return std::make_unique<LocalConversation>(engine->info(), std::move(session), std::move(decode));
}

absl::StatusOr<std::unique_ptr<Conversation>> OpenRemoteConversation(
    const ConversationOptions& options, const ServerFlags& server) {
  PARLEY_ASSIGN_OR_RETURN(LanguageServer connected, server.ConnectLanguage(options.model));
  client::SessionOptions session_options;
  if (!options.system.empty()) session_options.system = options.system;
  if (!options.reasoning_effort.empty())
    session_options.reasoning_effort = options.reasoning_effort;
  auto session = client::Session::Open(connected.client, connected.model, session_options);
  if (!session.ok()) return FromClient(session.status());
  client::Sampling sampling{
      .max_tokens = options.max_tokens, .temperature = options.temperature, .seed = options.seed};
  if (!options.json_schema.empty()) sampling.json_schema = options.json_schema;
  return std::make_unique<RemoteConversation>(std::move(connected.client), std::move(*session),
                                              std::move(sampling));
}

}  // namespace parley::cli
