// What a language model takes and gives. A sequence is one Session.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "parley/engine.h"
#include "serving/sequence_key.h"

namespace parley::serving {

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

// A whole conversation in one request, with the tools that the answer may call.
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

struct Generation {
  // Each is the Session call of that name. kCancel interrupts the sequence's earlier requests.
  enum class Op {
    kGenerate,
    kPrefill,
    kDecode,
    kScore,
    kCheckpoint,
    kRewind,
    kClone,
    kCancel,
    kStatus
  };

  Op op = Op::kGenerate;
  SequenceId source;  // for kClone: another sequence of the same model and owner
  // Reads the fields below, for a front end that must submit before it has time to parse. The model
  // calls it in the request's turn, on a worker if the request is large. May be null.
  std::function<absl::Status(Generation&)> read_rest;

  SessionOptions session;        // read on a sequence's first request only
  std::optional<Chat> chat;      // instead of `content`, on a first request
  std::optional<int> candidate;  // of the last answer, to select before the op
  std::string label;
  Content content;
  std::vector<Content> targets;
  DecodeOptions decode;  // the model chooses its speculation
  bool stream = false;
  // From LeftOutSamplingKeys: the settings of `decode` that the model takes from its checkpoint.
  std::vector<std::string_view> suggested_keys;
};

// Part of a tool call. The pieces of one index add up to the call, and the first has its name.
struct CallPiece {
  int index = 0;
  std::string name;
  std::string arguments;
};

// What one candidate has gained since the previous event.
struct Delta {
  Candidate piece;  // its text leaves out the reasoning and the tool calls
  std::string reasoning;
  std::vector<CallPiece> calls;
  bool called = false;  // the candidate has made a call, and its last call is whole
};

struct GenerationEvent {
  std::vector<Delta> deltas;  // one for each candidate, if the op generates
  std::variant<std::monostate, Answer, Scores, Usage, SessionState> result;  // in the final event
};

}  // namespace parley::serving
