#include "frontend/openai/responses/create.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "frontend/common/models.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/responses/read_request.h"
#include "frontend/openai/responses/writer.h"

namespace parley::frontend::openai {
namespace {

// A larger event is written on a worker.
constexpr size_t kMaxQuickBytes = 16 << 10;

// Drops a quarter of the turns or more, so that few tries are needed. The instructions stay, and
// the rest still starts with the user. False if only the user's last turn is left.
bool DropOldTurns(std::vector<ChatTurn>& turns) {
  const auto role = [](const ChatTurn& turn) { return turn.message.role; };
  const auto first =
      std::ranges::find_if(turns, [&](auto& turn) { return role(turn) != "system"; });
  auto kept = first;
  for (auto turn = first; turn != turns.end(); ++turn) {
    if (role(*turn) != "user") continue;
    kept = turn;
    if (kept - first > (turns.end() - first) / 4) break;
  }
  if (kept == first) return false;
  turns.erase(first, kept);
  return true;
}

class Creation : public std::enable_shared_from_this<Creation> {
 public:
  Creation(std::shared_ptr<ResponseStore> store, Exchange exchange, serving::ModelHandle model,
           ResponseRequest read)
      : store_(std::move(store)),
        exchange_(std::move(exchange)),
        model_(std::move(model)),
        read_(std::move(read)),
        writer_(model_->spec().name, read_.settings, read_.stream, *model_->capabilities().engine) {
  }

  void Start() {
    if (!read_.truncate) return Submit(std::move(read_.request));
    const auto self = shared_from_this();
    exchange_->RunAside([self] { return absl::StatusOr<serving::Request>(self->read_.request); },
                        std::bind_front(&Creation::Submit, self));
  }

 private:
  void Submit(absl::StatusOr<serving::Request> request) {
    if (!request.ok()) return Fail(request.status());
    exchange_->Submit(model_, *std::move(request),
                      std::bind_front(&Creation::OnResponse, shared_from_this()));
  }

  void OnResponse(serving::Response response) {
    if (absl::IsOutOfRange(response.status) && read_.truncate && !writer_.begun() &&
        DropOldTurns(std::get<serving::Generation>(read_.request.body).chat->turns)) {
      return Start();
    }
    if (!response.status.ok()) {
      return Fail(GenerationError(response.status, "input", read_.constraint_param));
    }
    auto& event = std::get<serving::GenerationEvent>(response.event);
    const auto self = shared_from_this();
    const bool last = response.final;
    const bool quick = !last && writer_.BytesToWrite(event) <= kMaxQuickBytes;
    exchange_->RunInOrder(
        quick, [self, last, event = std::move(event)] { return self->Write(event, last); },
        std::bind_front(&Creation::Send, self, last));
  }

  // The response is stored before its client hears of its end, and so can be continued at once.
  absl::StatusOr<std::string> Write(const serving::GenerationEvent& event, bool last) {
    std::string events = writer_.Add(event);
    if (last && read_.store) {
      StoredResponse stored{.id = writer_.id(), .json = writer_.json()};
      stored.inputs = read_.items.size();
      stored.items = std::move(read_.items);
      stored.items.insert(stored.items.end(), writer_.output().begin(), writer_.output().end());
      store_->Put(exchange_->owner(), std::move(stored));
    }
    return last && !read_.stream ? writer_.json() : events;
  }

  void Send(bool last, absl::StatusOr<std::string> written) {
    if (!written.ok()) return Fail(written.status());
    if (read_.stream) {
      // Not before the model has begun, so that a refusal still gets its HTTP status.
      if (!std::exchange(streaming_, true)) exchange_->StartStream({.content_type = kEventStream});
      exchange_->Write(*std::move(written));
      if (last) exchange_->EndStream();
    } else if (last) {
      exchange_->Respond({.body = *std::move(written)});
    }
  }

  void Fail(const absl::Status& status) {
    streaming_ ? Send(true, writer_.Fail(status)) : exchange_->Fail(status);
  }

  const std::shared_ptr<ResponseStore> store_;
  const Exchange exchange_;
  const serving::ModelHandle model_;
  ResponseRequest read_;
  ResponseWriter writer_;
  bool streaming_ = false;
};

void Begin(const std::shared_ptr<ResponseStore>& store, const Exchange& exchange,
           absl::StatusOr<ResponseRequest> read) {
  if (!read.ok()) return exchange->Fail(read.status());
  auto model = FindModel(exchange->site(), serving::RequestKind::kGeneration, read->model);
  if (!model.ok()) return exchange->Fail(ModelError(model.status()));
  std::make_shared<Creation>(store, exchange, *std::move(model), *std::move(read))->Start();
}

}  // namespace

void CreateResponse(const std::shared_ptr<ResponseStore>& store, const Exchange& exchange) {
  exchange->ReadBody([store, exchange](std::string body) {
    exchange->RunAside(
        [store, exchange, body = std::move(body)] {
          return ReadResponseRequest(body, *store, exchange->owner());
        },
        std::bind_front(Begin, store, exchange));
  });
}

}  // namespace parley::frontend::openai
