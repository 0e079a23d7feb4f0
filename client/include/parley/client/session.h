// A conversation with one of Parley's language models.
//
//   Session session = Session::Open(client, FindLanguageModel(client).value()).value();
//   Sampling sampling;
//   sampling.max_tokens = 100;
//   session.Generate("Name a colour.", sampling, [](const Answer& piece) { Show(piece.text()); });
//   StatusOr<Answer> another = session.Generate("And another?", sampling);
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parley/client/client.h"
#include "parley/client/reconnect.h"

namespace parley::client {

struct LanguageModel {
  std::string name;
};

// Asks the server. An empty name means its only language model; INVALID_ARGUMENT if it has more or
// none.
StatusOr<LanguageModel> FindLanguageModel(const Client& client, const std::string& name = "",
                                          const CallOptions& options = {});

// How an answer is generated. What is unset is left to the server.
struct Sampling {
  std::optional<int> max_tokens;
  std::optional<int> n;  // candidates
  std::optional<double> temperature;
  std::optional<int> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::map<int32_t, double> logit_bias;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  std::vector<int32_t> stop_token_ids;
  bool ignore_eos = false;
  std::optional<int> logprobs;
  std::optional<int> thinking_token_budget;

  // At most one of these.
  std::optional<std::string> json_schema;
  std::optional<std::string> regex;
  std::vector<std::string> choice;
  std::optional<std::string> grammar;
};

// One operation on a session, as a plain value. The server's manual describes each.
struct SessionRequest {
  enum class Op { kGenerate, kPrefill, kDecode, kScore, kCheckpoint, kRewind, kCancel, kStatus };

  Op op = Op::kGenerate;
  std::optional<std::string> text;
  // Encoded files.
  std::vector<std::string> images;
  std::vector<std::string> audio;
  Sampling sampling;
  std::vector<std::string> targets;
  std::string label;
  // Which candidate of the last answer the session goes on from, if not the first.
  std::optional<int> candidate;
};

// The result of any operation, or a piece of a streamed answer.
struct Answer {
  // The first candidate's.
  std::string text() const { return texts.empty() ? "" : texts.front(); }

  // These three have an entry for each candidate. A reason is empty until its candidate has ended.
  std::vector<std::string> texts;
  std::vector<std::string> finish_reasons;
  std::vector<uint32_t> token_counts;
  // For each target.
  std::vector<float> scores;
  // The output RESULT; of a whole answer, the last one.
  std::string json;
  // What each candidate thought before its text. Empty if none of them did.
  std::vector<std::string> reasoning;
};

// The request that a Session sends, less its ids, for callers that run sequences themselves. As it
// is, it asks for a plain completion.
InferRequest MakeSessionRequest(const LanguageModel& model, const SessionRequest& request,
                                bool stream);
StatusOr<Answer> ReadAnswer(const InferResult& result);

struct SessionOptions {
  // For the session's whole life.
  CallOptions call;
  std::optional<std::string> system;
  // If false, the text goes to the model as it is. By default it gets the chat template, if any.
  std::optional<bool> use_template;
  // Requests beyond this many unanswered ones are refused.
  size_t max_unanswered_requests = 256;
  // If set, a session whose stream is lost is rebuilt from its turns. An answer of which pieces
  // have been streamed then fails with UNAVAILABLE, and the other requests are sent again.
  std::optional<ReconnectOptions> reconnect;
  std::optional<std::string> reasoning_effort;  // as OpenAI names it
};

// One sequence on a Stream of its own, whose end ends the session. It needs no thread. Requests run
// in order, and one that fails leaves the session as it was. Thread-safe, except for moving and
// destruction. Callbacks behave as those of a Stream do.
class Session {
 public:
  using OnPiece = std::function<void(const Answer&)>;
  using OnDone = std::function<void(StatusOr<Answer>)>;

  // Waits until the server has opened it.
  static StatusOr<Session> Open(const Client& client, LanguageModel model,
                                SessionOptions options = {});

  Session();
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Never waits. If it returns OK, `on_done` runs exactly once, with the pieces joined. With
  // `on_piece`, the answer is streamed.
  Status Submit(const SessionRequest& request, OnDone on_done, OnPiece on_piece = nullptr);
  // Submit, and waits. In this session's callbacks, it and the methods that follow give
  // FAILED_PRECONDITION.
  StatusOr<Answer> Run(const SessionRequest& request, OnPiece on_piece = nullptr);

  StatusOr<Answer> Generate(std::string text, Sampling sampling = {}, OnPiece on_piece = nullptr);
  Status Prefill(std::string text);
  StatusOr<Answer> Decode(Sampling sampling = {}, OnPiece on_piece = nullptr);
  StatusOr<Answer> Score(std::vector<std::string> targets);
  Status Checkpoint(std::string label);
  Status Rewind(std::string label);
  // A copy, once the requests sent so far are answered. `client` must reach the same server.
  StatusOr<Session> Clone(const Client& client);
  // Ends the session once all is answered, and then its stream.
  Status Close(std::chrono::microseconds timeout = {});

  // Ends the unanswered requests with CANCELLED; the session stays usable. Never waits.
  Status Cancel();

  // Its sequence id, which changes when it is rebuilt; 0 if it is not open.
  uint64_t id() const;

 private:
  class State;

  static StatusOr<Session> Start(const Client& client, std::shared_ptr<State> state,
                                 Parameters first);

  std::shared_ptr<State> state_;
  Stream stream_;
};

}  // namespace parley::client
