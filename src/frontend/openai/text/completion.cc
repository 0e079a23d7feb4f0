// Chat completions and plain completions.
#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/errors.h"
#include "frontend/common/models.h"
#include "frontend/openai/routes.h"
#include "frontend/openai/text/reply_writer.h"

namespace parley::frontend::openai {
namespace {

// A larger body or event is read or written on a worker.
constexpr size_t kMaxQuickBytes = 16 << 10;
// Each running prompt takes one of the server's streams.
constexpr int kPromptsAtOnce = 8;
constexpr size_t kMaxReplyBytes = size_t{256} << 20;

class Completion : public std::enable_shared_from_this<Completion> {
 public:
  Completion(Exchange exchange, serving::ModelHandle model, TextRequest read)
      : exchange_(std::move(exchange)),
        model_(std::move(model)),
        requests_(std::move(read.requests)),
        constraint_param_(std::move(read.constraint_param)),
        writer_(std::move(read.shape), model_->spec().name, *model_->capabilities().engine) {}

  void Start() {
    const int streams = exchange_->service().sequences.limits().max_sequences;
    for (int i = 0; i < std::min(kPromptsAtOnce, streams); ++i) SubmitNext();
  }

 private:
  using Written = absl::StatusOr<std::vector<std::string>>;

  void SubmitNext() {
    if (submitted_ == requests_.size()) return;
    const size_t prompt = submitted_++;
    exchange_->Submit(model_, std::move(requests_[prompt]),
                      std::bind_front(&Completion::OnResponse, shared_from_this(), prompt));
  }

  void OnResponse(size_t prompt, serving::Response response) {
    if (!response.status.ok()) return exchange_->Fail(Explain(response.status));
    if (response.final) SubmitNext();
    auto& event = std::get<serving::GenerationEvent>(response.event);
    const auto self = shared_from_this();
    const bool quick = writer_.BytesToWrite(prompt, event) <= kMaxQuickBytes;
    exchange_->RunInOrder(
        quick, [self, prompt, event = std::move(event)] { return self->Write(prompt, event); },
        std::bind_front(&Completion::Send, self));
  }

  Written Write(size_t prompt, const serving::GenerationEvent& event) {
    std::vector<std::string> parts = writer_.Add(prompt, event);
    if (writer_.held_bytes() <= kMaxReplyBytes) return parts;
    return Invalid("the reply would have more than ", kMaxReplyBytes,
                   " bytes; ask for fewer prompts, choices or log-probabilities");
  }

  void Send(Written written) {
    if (!written.ok()) {
      exchange_->Fail(written.status());
    } else if (writer_.shape().stream) {
      for (const std::string& event : *written) exchange_->SendEvent(event);
      if (writer_.finished()) exchange_->EndStream();
    } else if (writer_.finished()) {
      exchange_->Respond({.body = std::move(written->back())});
    }
  }

  absl::Status Explain(absl::Status status) const {
    const bool chat = writer_.shape().api == TextApi::kChat;
    return GenerationError(std::move(status), chat ? "messages" : "prompt", constraint_param_);
  }

  const Exchange exchange_;
  const serving::ModelHandle model_;
  std::vector<serving::Request> requests_;
  const std::string constraint_param_;
  ReplyWriter writer_;
  size_t submitted_ = 0;
};

void Begin(const Exchange& exchange, absl::StatusOr<TextRequest> read) {
  if (!read.ok()) return exchange->Fail(read.status());
  auto model = FindModel(exchange->site(), serving::RequestKind::kGeneration, read->model);
  if (!model.ok()) return exchange->Fail(ModelError(model.status()));
  std::make_shared<Completion>(exchange, *std::move(model), *std::move(read))->Start();
}

void Complete(TextApi api, const Exchange& exchange) {
  exchange->ReadBody([exchange, api](std::string body) {
    const bool quick = body.size() <= kMaxQuickBytes;
    exchange->RunInOrder(
        quick, [api, body = std::move(body)] { return ReadTextRequest(api, body); },
        std::bind_front(Begin, exchange));
  });
}

}  // namespace

void AddCompletionRoutes(Router& router) {
  router.Add("POST", "/v1/chat/completions", std::bind_front(Complete, TextApi::kChat));
  router.Add("POST", "/v1/completions", std::bind_front(Complete, TextApi::kPlain));
}

}  // namespace parley::frontend::openai
