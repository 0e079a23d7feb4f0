#include "serving/models/voice/chat_responder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status_macros.h"
#include "chat/delta_buffer.h"
#include "chat/prepare_chat.h"
#include "serving/models/llm/token_metrics.h"

namespace parley::serving {
namespace {

using Op = Generation::Op;
using voice::Item;

// Calls join the assistant's turn before them.
void AppendTurn(const Item& item, std::vector<ChatTurn>& turns) {
  if (item.function.empty()) {
    turns.push_back({.message = {item.role, item.content}, .call_id = item.call_id});
    return;
  }
  if (turns.empty() || turns.back().message.role != item.role) {
    turns.push_back({.message = {item.role, ""}});
  }
  turns.back().calls.push_back({item.call_id, item.function, item.text()});
}

// Splits an answer into its text and its calls.
struct AnswerReader {
  explicit AnswerReader(std::optional<CallSyntax> given) : syntax(std::move(given)) {}

  std::string Read(const Candidate& piece) {
    deltas.Add(piece);
    Delta delta = std::move(deltas.Take().front());
    for (const CallPiece& part : delta.calls) {
      calls.resize(std::max<size_t>(calls.size(), part.index + 1),
                   {.role = "assistant", .content = ""});
      calls[part.index].function += part.name;
      calls[part.index].content.parts.front().bytes += part.arguments;
    }
    last_call_is_whole = delta.called;
    return std::move(delta.piece.text);
  }

  const std::optional<CallSyntax> syntax;
  DeltaBuffer deltas{1, syntax};
  std::vector<Item> calls;
  bool last_call_is_whole = false;
};

bool EndsSentence(const Engine& engine, TokenId token) {
  const auto starts = [&](std::string_view mark) {
    return engine.TokenBytes(token).starts_with(mark);
  };
  return std::ranges::count(engine.info().end_tokens, token) > 0 ||
         std::ranges::any_of(std::array{".", "?", "!", "\n", "。", "？", "！", "؟", "।"}, starts);
}

}  // namespace

struct ChatResponder::Opened {
  std::unique_ptr<Session> session;
  DecodeOptions decode;
  std::optional<CallSyntax> calls;
};

ChatResponder::ChatResponder(std::shared_ptr<LlmModel> model, std::string owner,
                             const VoiceSetup& setup, DecodeOptions decode)
    : model_(std::move(model)),
      request_{
          .session = {.owner = std::move(owner)}, .chat = setup.chat, .decode = std::move(decode)} {
  if (setup.system) request_.chat->turns = {{.message = {"system", *setup.system}}};
  if (setup.chat.reasoning_effort.empty()) request_.chat->reasoning_effort = "none";
  if (setup.max_tokens) request_.decode.max_tokens = setup.max_tokens;
}

absl::StatusOr<ChatResponder::Opened> ChatResponder::Open(std::span<const Item> items, Op op,
                                                          bool continues) const {
  Generation request = request_;
  request.session.turn_open = op == Op::kDecode;
  for (const Item& item : items) AppendTurn(item, request.chat->turns);
  // A client may ask for a greeting before anything has been said.
  if (op == Op::kDecode && request.chat->turns.empty()) {
    request.chat->turns.push_back({.message = {"user", "Hello"}});
  }
  PARLEY_ASSIGN_OR_RETURN(auto calls, PrepareChat(model_->engine().info(), *std::move(request.chat),
                                                  request.session, request.decode));
  request.session.continue_final_message = continues;
  PARLEY_ASSIGN_OR_RETURN(auto session, model_->engine().OpenSession(std::move(request.session)));
  return Opened{std::move(session), std::move(request.decode), std::move(calls)};
}

ChatResponder::Work ChatResponder::Check(absl::AnyInvocable<void(absl::Status)> done) const {
  const Item greeting{.role = "user", .content = "Hello"};
  PARLEY_ASSIGN_OR_RETURN(Opened opened, Open({&greeting, 1}, Op::kDecode));
  auto report = [done = std::move(done)](const absl::StatusOr<parley::Answer>& answer) mutable {
    done(answer.status());
  };
  // An interrupted answer still goes through all checks.
  opened.session->DecodeAsync(std::move(opened.decode), nullptr, std::move(report)).Interrupt();
  return std::move(opened.session);
}

ChatResponder::Work ChatResponder::Answer(std::span<const Item> items,
                                          absl::AnyInvocable<void(std::string)> on_text,
                                          Session::Done<Outcome> done) const {
  PARLEY_ASSIGN_OR_RETURN(Opened opened, Open(items, Op::kDecode));
  const auto reader = std::make_shared<AnswerReader>(std::move(opened.calls));
  Session::OnPiece on_piece = [reader, tell = std::move(on_text)](const Candidate& piece) mutable {
    if (std::string text = reader->Read(piece); !text.empty()) tell(std::move(text));
  };
  Session::Done<parley::Answer> on_end =
      [reader, done = std::move(done)](const absl::StatusOr<parley::Answer>& answer) mutable {
        if (!answer.ok()) return std::move(done)(answer.status());
        if (!reader->calls.empty() && !reader->last_call_is_whole) reader->calls.pop_back();
        std::move(done)(Outcome{answer->candidates.front().finish_reason, answer->usage,
                                std::move(reader->calls)});
      };
  CountAnswer(model_->shared_statistics(), on_piece, on_end);
  opened.session->DecodeAsync(std::move(opened.decode), std::move(on_piece), std::move(on_end));
  return std::move(opened.session);
}

ChatResponder::Work ChatResponder::Prefill(std::span<const Item> items,
                                           Session::Done<Usage> done) const {
  PARLEY_ASSIGN_OR_RETURN(Opened opened, Open(items.first(items.size() - 1), Op::kPrefill));
  opened.session->PrefillAsync(
      items.back().content, [statistics = model_->shared_statistics(),
                             done = std::move(done)](const absl::StatusOr<Usage>& usage) mutable {
        if (usage.ok()) CountPrompt(*statistics, *usage);
        std::move(done)(usage);
      });
  return std::move(opened.session);
}

ChatResponder::Work ChatResponder::ScoreEnd(std::span<const Item> items,
                                            Session::Done<double> done) const {
  PARLEY_ASSIGN_OR_RETURN(Opened opened, Open(items, Op::kDecode, /*continues=*/true));
  auto add_up = [model = model_,
                 done = std::move(done)](const absl::StatusOr<parley::Answer>& answer) mutable {
    if (!answer.ok()) return std::move(done)(answer.status());
    double probability = 0;
    for (const ScoredToken& token : answer->candidates.front().scores.at(0).likeliest) {
      if (EndsSentence(model->engine(), token.id)) probability += std::exp(token.log_probability);
    }
    std::move(done)(probability);
  };
  opened.session->DecodeAsync({.max_tokens = 1,
                               .sampling = {.temperature = 0},
                               .ignore_end_tokens = true,
                               .log_probabilities = DecodeOptions::kMaxAlternatives,
                               .speculation = Speculation::kOff},
                              nullptr, std::move(add_up));
  return std::move(opened.session);
}

size_t ChatResponder::fixed_bytes() const {
  size_t bytes = 0;
  for (const ChatTurn& turn : request_.chat->turns) {
    bytes += turn.message.content.parts.front().bytes.size();
  }
  for (const Tool& tool : request_.chat->tools) bytes += tool.description.size();
  return bytes;
}

}  // namespace parley::serving
