#include "frontend/openai/text/completion.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/blame.h"
#include "frontend/common/models.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/text/reply_writer.h"
#include "serving/errors.h"

namespace parley::frontend::openai {
namespace {

// More than this is read or written on a worker.
constexpr size_t kMaxQuickBytes = 16 << 10;
// Each takes one of the server's streams.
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

  struct Arrival {
    const serving::GenerationEvent& event() const {
      return std::get<serving::GenerationEvent>(response.event);
    }

    size_t prompt;
    serving::Response response;
  };

  void SubmitNext() {
    if (submitted_ == requests_.size()) return;
    const size_t prompt = submitted_++;
    exchange_->Submit(model_, std::move(requests_[prompt]),
                      [self = shared_from_this(), prompt](serving::Response response) {
                        self->arrivals_.push_back({prompt, std::move(response)});
                        self->WriteArrivals();
                      });
  }

  void WriteArrivals() {
    while (!halted_ && !arrivals_.empty()) {
      Arrival arrival = std::move(arrivals_.front());
      arrivals_.pop_front();
      const serving::Response& response = arrival.response;
      if (!response.status.ok()) return Send(Explain(response.status));
      if (response.final) SubmitNext();
      if (writer_.BytesToWrite(arrival.prompt, arrival.event()) <= kMaxQuickBytes) {
        Send(Write(arrival));
        continue;
      }
      halted_ = true;
      exchange_->RunAside([self = shared_from_this(),
                           arrival = std::move(arrival)] { return self->Write(arrival); },
                          [self = shared_from_this()](Written written) {
                            self->halted_ = false;
                            self->Send(std::move(written));
                            self->WriteArrivals();
                          });
    }
  }

  Written Write(const Arrival& arrival) {
    std::vector<std::string> parts = writer_.Add(arrival.prompt, arrival.event());
    if (writer_.held_bytes() <= kMaxReplyBytes) return parts;
    return serving::Invalid("the reply would have more than ", kMaxReplyBytes,
                            " bytes; ask for fewer prompts, choices or log-probabilities");
  }

  void Send(Written written) {
    if (!written.ok()) {
      halted_ = true;
      exchange_->Fail(written.status());
    } else if (writer_.shape().stream) {
      for (const std::string& event : *written) exchange_->SendEvent(event);
      if (writer_.finished()) exchange_->EndStream();
    } else if (writer_.finished()) {
      exchange_->Respond({.body = std::move(written->back())});
    }
  }

  // Names the client's field for the part that the model blames.
  absl::Status Explain(absl::Status status) const {
    std::string param = BlamedPart(status);
    if (param == "content") param = writer_.shape().api == TextApi::kChat ? "messages" : "prompt";
    if (param == "constraint") param = constraint_param_;
    if (param == "template_variables") param = "chat_template_kwargs";
    if (absl::IsOutOfRange(status)) status = WithCode(std::move(status), "context_length_exceeded");
    status.ErasePayload(kBlamePayload);
    return param.empty() ? status : Blame(param, status);
  }

  const Exchange exchange_;
  const serving::ModelHandle model_;
  std::vector<serving::Request> requests_;
  const std::string constraint_param_;
  ReplyWriter writer_;
  size_t submitted_ = 0;
  std::deque<Arrival> arrivals_;
  bool halted_ = false;  // while a worker has the writer, and after an error
};

void Begin(const Exchange& exchange, absl::StatusOr<TextRequest> read) {
  if (!read.ok()) return exchange->Fail(read.status());
  auto model = FindModel(exchange->site(), serving::RequestKind::kGeneration, read->model);
  if (!model.ok()) return exchange->Fail(ModelError(model.status()));
  std::make_shared<Completion>(exchange, *std::move(model), *std::move(read))->Start();
}

}  // namespace

void Complete(const Exchange& exchange, TextApi api) {
  exchange->ReadBody([exchange, api](std::string body) {
    if (body.size() <= kMaxQuickBytes) return Begin(exchange, ReadTextRequest(api, body));
    exchange->RunAside(
        [api, body = std::move(body)] { return ReadTextRequest(api, body); },
        [exchange](absl::StatusOr<TextRequest> read) { Begin(exchange, std::move(read)); });
  });
}

}  // namespace parley::frontend::openai
