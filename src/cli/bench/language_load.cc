#include "cli/bench/language_load.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace parley::cli {
namespace {

// Common enough to be one token each.
constexpr std::array kWords = {
    "time",  "year",  "people", "way",   "day",   "thing", "world", "life",  "hand",  "part",
    "child", "eye",   "place",  "work",  "week",  "case",  "point", "home",  "water", "room",
    "story", "month", "book",   "night", "house", "river", "light", "green", "small", "old"};

class LanguageLoad {
 public:
  LanguageLoad(std::span<const LanguageServer> connections, const LanguageLoadOptions& options)
      : connections_(connections), options_(options), sessions_(options.sessions) {}

  ~LanguageLoad() {
    {
      const std::lock_guard lock(mutex_);
      over_ = true;
    }
    for (Session& session : sessions_) session.stream.Cancel();
    sessions_.clear();  // waits for the callbacks
  }

  absl::StatusOr<LanguageLoadResult> Run() {
    std::unique_lock lock(mutex_);
    for (size_t i = 0; i < sessions_.size(); ++i) {
      Session& session = sessions_[i];
      const client::Client& client = connections_[i % connections_.size()].client;
      auto stream = client.StartStream(
          {.on_response =
               [this, &session](const client::InferResult& result) { Receive(session, result); },
           .on_end =
               [this, &session, address = client.address()](const client::Status& end) {
                 const std::lock_guard ending(mutex_);
                 Fail(session, StreamLost(address, end).message());
               },
           .statistics = false});
      if (!stream.ok()) return FromClient(stream.status());
      session.stream = std::move(*stream);
    }
    result_.meter.from = Clock::System().Now() + options_.warmup;
    result_.meter.until = result_.meter.from + options_.duration;
    for (Session& session : sessions_) Ask(session);
    failed_.wait_until(lock, result_.meter.until,
                       [this] { return result_.errors == options_.sessions; });
    return result_;
  }

 private:
  struct Session {
    TokenMeter::Progress answer;
    bool failed = false;
    client::Stream stream;
  };

  std::string Words(int count) {
    std::string text;
    for (int i = 0; i < count; ++i) absl::StrAppend(&text, kWords[random_() % kWords.size()], " ");
    return text;
  }

  // Ask and Fail need mutex_.
  void Ask(Session& session) {
    client::InferRequest request = client::MakeSessionRequest(
        connections_.front().model,
        {.text = shared_ + Words(options_.prompt_words),
         .sampling = {.max_tokens = options_.max_tokens, .temperature = 1, .ignore_eos = true}},
        /*stream=*/true);
    request.outputs = {"text_output", "num_output_tokens"};
    request.sequence_id = client::NewSequenceId();
    request.sequence_start = request.sequence_end = true;
    session.answer = {.latest = Clock::System().Now()};
    const client::Status sent = session.stream.TrySend(request);
    if (!sent.ok()) Fail(session, sent.message());
  }

  void Fail(Session& session, std::string_view cause) {
    if (over_ || std::exchange(session.failed, true)) return;
    if (result_.errors++ == 0) result_.first_error = cause;
    failed_.notify_all();
  }

  void Receive(Session& session, const client::InferResult& result) {
    const Clock::Time now = Clock::System().Now();
    const client::StatusOr<client::Answer> piece = client::ReadAnswer(result);
    const std::lock_guard lock(mutex_);
    if (!piece.ok()) Fail(session, piece.status().message());
    if (over_ || session.failed) return;
    const int64_t count = piece->token_counts.empty() ? 0 : piece->token_counts.front();
    result_.meter.Add(session.answer, std::min<int64_t>(count, options_.max_tokens), result.final(),
                      now);
    if (result.final()) Ask(session);
  }

  const std::span<const LanguageServer> connections_;
  const LanguageLoadOptions options_;

  std::mutex mutex_;  // guards what follows
  std::condition_variable failed_;
  // A fresh seed, so that no run finds another's prompts in the server's prefix cache.
  std::mt19937 random_{std::random_device()()};
  const std::string shared_ = Words(options_.shared_words);
  LanguageLoadResult result_;
  bool over_ = false;
  std::vector<Session> sessions_;
};

}  // namespace

absl::StatusOr<LanguageLoadResult> RunLanguageLoad(std::span<const LanguageServer> connections,
                                                   const LanguageLoadOptions& options) {
  return LanguageLoad(connections, options).Run();
}

}  // namespace parley::cli
