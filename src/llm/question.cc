#include "llm/question.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "base/status_macros.h"
#include "llm/media/media_service.h"

namespace parley::llm {
namespace {

// All media are checked, and found to fit the context, before any is encoded.
class Preparation : public std::enable_shared_from_this<Preparation> {
 public:
  Preparation(Scope scope, Reply<Conversation> next)
      : scope_(std::move(scope)), next_(std::move(next)) {}

  void Add(Content content) {
    content_ = std::move(content);
    media_ = present().media();
    const absl::Status taken = TakeMedia(*scope_->setting, content_, media_.size(), media_);
    if (!taken.ok()) return End(taken);
    MeasureNext();
  }

  void Embed(Conversation conversation) {
    conversation_ = std::move(conversation);
    // All are held first, so that encoding one cannot push another out of the cache.
    for (const Medium& medium : conversation_.media()) encoded_.push_back(service().Find(medium));
    EncodeNext();
  }

 private:
  const Conversation& present() const { return *scope_->history.now.conversation; }
  MediaService& service() const { return *scope_->model().media; }

  void End(absl::StatusOr<Conversation> result) {
    std::exchange(next_, nullptr)(std::move(result));
  }

  // Adds the time until the service calls it to the call's figures.
  template <typename T, typename Next>
  MediaService::Done<T> Timed(Next next) {
    return [self = shared_from_this(), start = CallScope::Now(), next](absl::StatusOr<T> result) {
      self->scope_->encoder_time += CallScope::Now() - start;
      next(std::move(result));
    };
  }

  // An interruption does not end this, since the session then keeps the content.
  void MeasureNext() {
    const auto medium = std::ranges::find_if_not(media_, &Medium::measured);
    if (medium == media_.end()) {
      absl::StatusOr<Conversation> question = Tokenize();
      return question.ok() ? Embed(*std::move(question)) : End(question.status());
    }
    service().Measure(scope_->setting->owner, *medium, scope_->control->cancel_flag(),
                      Timed<Medium>([this, medium](absl::StatusOr<Medium> measured) {
                        if (!measured.ok()) return End(measured.status());
                        *medium = *std::move(measured);
                        MeasureNext();
                      }));
  }

  absl::StatusOr<Conversation> Tokenize() {
    size_t tokens = 0;
    for (const Medium& medium : media_) {
      tokens = std::accumulate(medium.layout.pieces.begin(), medium.layout.pieces.end(), tokens);
    }
    PARLEY_RETURN_IF_ERROR(CheckRoom(*scope_->setting, tokens, "for its media alone, this turn"));
    return present().WithContent(*scope_->setting, content_, std::move(media_));
  }

  void EncodeNext() {
    const auto missing = std::ranges::find_if(encoded_, std::logical_not());
    if (missing == encoded_.end()) {
      if (!encoded_.empty()) scope_->inserts = std::make_shared<std::vector<Insert>>(Inserts());
      return End(std::move(conversation_));
    }
    using Result = MediaService::Result;
    service().Encode(conversation_.media()[missing - encoded_.begin()],
                     scope_->control->halt_flag(),
                     Timed<Result>([this, missing](absl::StatusOr<Result> result) {
                       const CallControl& control = *scope_->control;
                       const bool interrupted = control.halted() && !control.cancelled();
                       if (interrupted) return End(std::move(conversation_));
                       if (!result.ok()) return End(result.status());
                       *missing = std::move(result->encoded);
                       if (!result->cached) ++scope_->encoded_media;
                       EncodeNext();
                     }));
  }

  std::vector<Insert> Inserts() const {
    std::vector<Insert> inserts;
    for (size_t i = 0; i < encoded_.size(); ++i) {
      uint64_t identity = 0;
      std::memcpy(&identity, conversation_.media()[i].digest.data(), sizeof(identity));
      for (const std::shared_ptr<const Embeddings>& piece : encoded_[i]->pieces) {
        inserts.push_back({conversation_.piece_positions()[inserts.size()], identity, piece});
        identity += piece->rows;
      }
    }
    return inserts;
  }

  const Scope scope_;
  Reply<Conversation> next_;
  Content content_;
  std::vector<Medium> media_;  // until they are measured
  Conversation conversation_;
  std::vector<std::shared_ptr<const EncodedMedium>> encoded_;
};

}  // namespace

void PrepareQuestion(const Scope& scope, std::optional<Content> content, Reply<Conversation> next) {
  if (content && IsEmpty(*content)) {
    return std::move(next)(absl::InvalidArgumentError("the input is empty; send some text"));
  }
  if (!content && !scope->history.now.conversation->turn_open()) {
    return std::move(next)(
        absl::FailedPreconditionError("there is nothing to answer; prefill first"));
  }
  std::make_shared<Preparation>(scope, std::move(next))
      ->Add(std::move(content).value_or(Content()));
}

void PrepareContext(const Scope& scope, Reply<Conversation> next) {
  std::make_shared<Preparation>(scope, std::move(next))->Embed(*scope->history.now.conversation);
}

}  // namespace parley::llm
