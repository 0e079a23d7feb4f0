// What a language model takes and gives. A sequence is one Session.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "chat/delta.h"
#include "parley/chat.h"
#include "serving/sequence_key.h"

namespace parley::serving {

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

struct GenerationEvent {
  std::vector<Delta> deltas;  // one for each candidate, if the op generates
  std::variant<std::monostate, Answer, Scores, Usage, SessionState> result;  // in the final event
};

}  // namespace parley::serving
