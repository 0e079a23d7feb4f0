#include "serving/models/llm/metered_engine.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "base/status_macros.h"

namespace parley::serving {
namespace {

void AddPrompt(const Usage& usage, LanguageReadings& readings) {
  readings.prompt_tokens += usage.prompt_tokens;
  readings.prefix_hit_tokens += usage.cached_tokens;
}

// A streamed answer counts piece by piece, so that a rate is smooth and a cancelled one is seen.
class AnswerMeter {
 public:
  explicit AnswerMeter(std::shared_ptr<Meter> meter) : meter_(std::move(meter)) {}

  void AddPiece(const Candidate& piece) {
    if (piece.tokens.empty()) return;
    meter_->Update([&](Readings& all) {
      if (counted_ == 0) all.language->first_token.Add(since_call_.seconds());
      all.language->generated_tokens += piece.tokens.size();
    });
    counted_ += static_cast<int>(piece.tokens.size());
  }

  void AddRest(const Usage& usage) {
    if (usage.output_tokens == 0) return;  // interrupted before it computed anything
    const std::chrono::duration<double> first_token = usage.time_to_first_token();
    meter_->Update([&](Readings& all) {
      AddPrompt(usage, *all.language);
      if (counted_ == 0) all.language->first_token.Add(first_token.count());
      all.language->generated_tokens += std::max(usage.output_tokens - counted_, 0);
    });
  }

 private:
  const std::shared_ptr<Meter> meter_;
  const Stopwatch since_call_;
  int counted_ = 0;
};

class MeteredSession final : public Session {
 public:
  MeteredSession(std::unique_ptr<Session> session, std::shared_ptr<Meter> meter)
      : session_(std::move(session)), meter_(std::move(meter)) {}

  Call PrefillAsync(Content content, Done<Usage> done) override {
    auto count = [meter = meter_](const Usage& usage) {
      meter->Update([&](Readings& all) { AddPrompt(usage, *all.language); });
    };
    return session_->PrefillAsync(std::move(content), After(std::move(count), std::move(done)));
  }

  Call DecodeAsync(DecodeOptions options, OnPiece on_piece, Done<Answer> done) override {
    Watch(on_piece, done);
    return session_->DecodeAsync(std::move(options), std::move(on_piece), std::move(done));
  }

  Call GenerateAsync(Content content, DecodeOptions options, OnPiece on_piece,
                     Done<Answer> done) override {
    Watch(on_piece, done);
    return session_->GenerateAsync(std::move(content), std::move(options), std::move(on_piece),
                                   std::move(done));
  }

  Call ScoreAsync(Content prompt, std::vector<Content> targets, Done<Scores> done) override {
    auto count = [meter = meter_](const Scores& scores) {
      meter->Update([&](Readings& all) { AddPrompt(scores.usage, *all.language); });
    };
    return session_->ScoreAsync(std::move(prompt), std::move(targets),
                                After(std::move(count), std::move(done)));
  }

  Call CloneAsync(Done<std::unique_ptr<Session>> done) override {
    auto wrap = [meter = meter_](std::unique_ptr<Session>& copy) {
      copy = std::make_unique<MeteredSession>(std::move(copy), meter);
    };
    return session_->CloneAsync(After(std::move(wrap), std::move(done)));
  }

  Call SelectCandidateAsync(int index, Done<Usage> done) override {
    return session_->SelectCandidateAsync(index, std::move(done));
  }
  Call CheckpointAsync(std::string label, Done<Usage> done) override {
    return session_->CheckpointAsync(std::move(label), std::move(done));
  }
  Call RewindAsync(std::string label, Done<Usage> done) override {
    return session_->RewindAsync(std::move(label), std::move(done));
  }
  Call GetStateAsync(Done<SessionState> done) override {
    return session_->GetStateAsync(std::move(done));
  }
  void Cancel() override { session_->Cancel(); }
  void Interrupt() override { session_->Interrupt(); }
  int step() const override { return session_->step(); }
  const std::string& owner() const override { return session_->owner(); }

 private:
  // A callback that shows a good result to `first`, and then hands any result to `done`.
  template <typename T, typename First>
  static Done<T> After(First first, absl::AnyInvocable<void(absl::StatusOr<T>) &&> done) {
    return [first = std::move(first), done = std::move(done)](absl::StatusOr<T> result) mutable {
      if (result.ok()) first(*result);
      if (done) std::move(done)(std::move(result));
    };
  }

  void Watch(OnPiece& on_piece, Done<Answer>& done) const {
    const auto meter = std::make_shared<AnswerMeter>(meter_);
    if (on_piece) {
      on_piece = [meter, next = std::move(on_piece)](const Candidate& piece) mutable {
        meter->AddPiece(piece);
        next(piece);
      };
    }
    done = After([meter](const Answer& answer) { meter->AddRest(answer.usage); }, std::move(done));
  }

  const std::unique_ptr<Session> session_;
  const std::shared_ptr<Meter> meter_;
};

class MeteredEngine final : public Engine {
 public:
  MeteredEngine(std::unique_ptr<Engine> engine, std::shared_ptr<Meter> meter)
      : engine_(std::move(engine)), meter_(std::move(meter)) {}

  absl::StatusOr<std::unique_ptr<Session>> OpenSession(SessionOptions options) override {
    PARLEY_ASSIGN_OR_RETURN(auto session, engine_->OpenSession(std::move(options)));
    return std::make_unique<MeteredSession>(std::move(session), meter_);
  }

  const EngineInfo& info() const override { return engine_->info(); }
  absl::StatusOr<std::vector<TokenId>> Tokenize(std::string_view text) const override {
    return engine_->Tokenize(text);
  }
  std::string_view TokenBytes(TokenId token) const override { return engine_->TokenBytes(token); }

 private:
  const std::unique_ptr<Engine> engine_;
  const std::shared_ptr<Meter> meter_;
};

}  // namespace

std::unique_ptr<Engine> WithMeter(std::unique_ptr<Engine> engine, std::shared_ptr<Meter> meter) {
  meter->Update([&](Readings& all) {
    all.language->cache_tokens = engine->info().cache_tokens;
    all.language->bytes_per_token = engine->info().cache_bytes_per_token;
  });
  return std::make_unique<MeteredEngine>(std::move(engine), std::move(meter));
}

}  // namespace parley::serving
