#include "llm/prompt.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/status_macros.h"
#include "llm/media/media_service.h"

namespace parley::llm {
namespace {

// All media are checked, and found to fit the context, before any is encoded.
class PromptBuilder : public std::enable_shared_from_this<PromptBuilder> {
 public:
  PromptBuilder(Scope scope, Reply<Conversation> next)
      : scope_(std::move(scope)), next_(std::move(next)) {}

  void Add(Content content) {
    content_ = std::move(content);
    media_ = current().media();
    const absl::Status taken = TakeMedia(*scope_->config, content_, media_.size(), media_);
    if (!taken.ok()) return End(taken);
    MeasureNext();
  }

  void Embed(Conversation prompt) {
    conversation_ = std::move(prompt);
    // Cached items are held first, so that encoding one cannot evict another.
    for (const MediaItem& item : conversation_.media()) encoded_.push_back(service().Find(item));
    EncodeNext();
  }

 private:
  const Conversation& current() const { return *scope_->history.current.conversation; }
  MediaService& service() const { return *scope_->model().media; }

  void End(absl::StatusOr<Conversation> result) {
    std::exchange(next_, nullptr)(std::move(result));
  }

  // Wraps a callback so that the wait for it counts as the call's encoder time.
  template <typename T, typename Next>
  MediaService::Done<T> Timed(Next next) {
    return [self = shared_from_this(), start = CallScope::Now(), next](absl::StatusOr<T> result) {
      self->scope_->encoder_time += CallScope::Now() - start;
      next(std::move(result));
    };
  }

  // An interruption does not stop the measuring, since the session then keeps the content.
  void MeasureNext() {
    const auto item = std::ranges::find_if_not(media_, &MediaItem::measured);
    if (item == media_.end()) {
      absl::StatusOr<Conversation> prompt = Tokenize();
      return prompt.ok() ? Embed(*std::move(prompt)) : End(prompt.status());
    }
    service().Measure(scope_->config->owner, *item, scope_->control->cancel_flag(),
                      Timed<MediaItem>([this, item](absl::StatusOr<MediaItem> measured) {
                        if (!measured.ok()) return End(measured.status());
                        *item = *std::move(measured);
                        MeasureNext();
                      }));
  }

  absl::StatusOr<Conversation> Tokenize() {
    size_t tokens = 0;
    for (const MediaItem& item : media_) {
      tokens = std::accumulate(item.layout.pieces.begin(), item.layout.pieces.end(), tokens);
    }
    PARLEY_RETURN_IF_ERROR(CheckRoom(*scope_->config, tokens, "for its media alone, this turn"));
    return current().WithContent(*scope_->config, content_, std::move(media_));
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
  std::vector<MediaItem> media_;  // until they are measured
  Conversation conversation_;
  std::vector<std::shared_ptr<const EncodedMedia>> encoded_;
};

}  // namespace

void PreparePrompt(const Scope& scope, std::optional<Content> content, Reply<Conversation> next) {
  if (content && IsEmpty(*content)) {
    return std::move(next)(absl::InvalidArgumentError("the input is empty; send some text"));
  }
  if (!content && !scope->history.current.conversation->turn_open()) {
    return std::move(next)(
        absl::FailedPreconditionError("there is nothing to answer; prefill first"));
  }
  std::make_shared<PromptBuilder>(scope, std::move(next))
      ->Add(std::move(content).value_or(Content()));
}

void PrepareContext(const Scope& scope, Reply<Conversation> next) {
  std::make_shared<PromptBuilder>(scope, std::move(next))
      ->Embed(*scope->history.current.conversation);
}

}  // namespace parley::llm
