// A whole conversation in one call, with tools that the answer may call.
//
//   auto tools = parley::ParseTools(R"([{"type": "function", "function": {"name": "get_time"}}])");
//   parley::Chat chat{.turns = {{.message = {"user", "What time is it?"}}}, .tools = *tools};
//   auto answer = parley::AnswerChat(*engine, chat);
//
// To go on, append the answer's turn and one for each call's result. The engine's cache still has
// the earlier turns, so only the new ones are computed. The functions are thread-safe.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/engine.h"

namespace parley {

struct Tool {
  std::string name;
  std::string description;  // the whole tool as JSON, as the prompt shows it
  std::string schema;       // of its arguments, for the grammar
  bool strict = false;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON
};

struct ChatTurn {
  Message message;  // without fields
  std::string name;
  std::string reasoning;        // in an assistant's turn
  std::vector<ToolCall> calls;  // in an assistant's turn
  std::string call_id;          // in a tool's turn: the call that it answers
};

struct Chat {
  static constexpr size_t kMaxTurns = 1 << 16;

  bool may_call() const { return !tools.empty() && !(allowed_tools && allowed_tools->empty()); }

  std::vector<ChatTurn> turns;
  std::vector<Tool> tools;
  std::optional<std::vector<std::string>> allowed_tools;  // unset allows all
  bool call_required = false;
  bool parallel_calls = true;
  std::string reasoning_effort;  // as OpenAI names it; empty leaves it to the template
};

// A JSON list of tools, as OpenAI's chat API has them.
absl::StatusOr<std::vector<Tool>> ParseTools(std::string_view json);

// A JSON list of messages, as OpenAI's chat API has them. The parts {"type": "image"} and
// {"type": "audio"} take the next of those files.
absl::StatusOr<std::vector<ChatTurn>> ParseMessages(std::string_view json,
                                                    std::span<const std::string_view> images = {},
                                                    std::span<const std::string_view> audio = {});

struct ChatAnswer {
  // The assistant's. With kLength, the arguments of its last call may be cut short.
  ChatTurn turn;
  FinishReason finish_reason = FinishReason::kNone;
  Usage usage;
};

// Answers in a session of its own, with one candidate, and otherwise as Session::DecodeAsync. The
// text of the pieces leaves out the calls.
Call AnswerChatAsync(Engine& engine, Chat chat, DecodeOptions options, Session::OnPiece on_piece,
                     Session::Done<ChatAnswer> done);
absl::StatusOr<ChatAnswer> AnswerChat(Engine& engine, Chat chat, DecodeOptions options = {},
                                      Session::OnPiece on_piece = nullptr);

}  // namespace parley
