#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "frontend/common/site.h"
#include "frontend/common/transport.h"
#include "serving/errors.h"
#include "serving/triton/infer.h"

namespace parley::frontend {

// A client's HTTP request, WebSocket or plain connection, as the way to the serving layer.
//
// Everything about one caller happens on its connection's thread, so a front end needs no locks.
// That thread also carries live audio: anything that can take a millisecond belongs in RunAside.
// Once the client is gone, its work is cancelled, and no callback runs any more.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  virtual ~Caller() = default;

  const Site& site() const { return site_; }
  const serving::Service& service() const { return site_.service; }
  bool gone() const { return carrier_->lost(); }
  // Stands for the client's API key; see Request::owner.
  const std::string& owner() const { return owner_; }

  // Sets the request's carrier and owner. `reply` runs later, on the connection's thread.
  void Submit(serving::ModelHandle model, serving::Request request, serving::Reply reply);
  // As Submit, through Triton's adapter.
  void Infer(serving::ModelHandle model, serving::InferRequest request, serving::InferReply reply);

  // As Dispatcher::Route, for a request of this caller.
  absl::StatusOr<serving::ModelHandle> Route(std::string_view name, std::string_view version,
                                             const serving::InferRequest& request) const;

  // Runs `task` on the connection's thread. Thread-safe.
  void Post(Transport::Task task);

  // Runs `work`, which returns a Status or a StatusOr, on a worker. Then `then` gets that result on
  // the connection's thread.
  template <typename Work, typename Then>
  void RunAside(Work work, Then then, WorkClass work_class = WorkClass::kInteractive) {
    site_.workers.Post(work_class, [self = shared_from_this(), work = std::move(work),
                                    then = std::move(then)]() mutable {
      if (self->gone()) return;
      std::invoke_result_t<Work&> result;
      const absl::Status thrown = serving::Catch([&] {
        result = work();
        return absl::OkStatus();
      });
      if (!thrown.ok()) result = thrown;
      self->Post([result = std::move(result), then = std::move(then)]() mutable {
        then(std::move(result));
      });
    });
  }

  // As RunAside, but `quick` work runs at once. While the work is on a worker, the model's
  // responses wait, so they are written in order.
  template <typename Work, typename Then>
  void RunInOrder(bool quick, Work work, Then then) {
    if (quick) return then(work());
    paused_ = true;
    RunAside(std::move(work), [this, then = std::move(then)](auto result) mutable {
      paused_ = false;
      then(std::move(result));
      DeliverDeferred();
    });
  }

 protected:
  Caller(const Site& site, std::shared_ptr<Transport> transport)
      : site_(site), transport_(std::move(transport)) {}
  // Continues `former` in another protocol, as after a WebSocket upgrade.
  struct Successor {};
  Caller(const Caller& former, Successor)
      : site_(former.site_),
        transport_(former.transport_),
        owner_(former.owner_),
        id_(former.id_) {}

  const std::shared_ptr<Transport>& transport() const { return transport_; }

  // The owner and the id of the caller's requests. A request with an id of its own keeps it.
  void SetOwner(std::string owner) { owner_ = std::move(owner); }
  void SetId(std::string id) { id_ = std::move(id); }
  const std::string& id() const { return id_; }

  // Cancels the requests, and ends their sequences.
  void Lose();

  size_t unanswered() const { return unanswered_; }
  void SetUnsent(size_t bytes) { carrier_->set_unsent_bytes(bytes); }
  // Whether so much is unanswered or unsent that reading should pause.
  bool backlogged() const;

  // Called after the final response to each request.
  virtual void OnAnswered() {}
  // Called when a callback has thrown, as when memory runs out.
  virtual void OnFault(const absl::Status& status) = 0;

  // Runs a front end's code, and hands an exception to OnFault.
  template <typename Callback>
  void Guard(Callback&& callback) {
    const absl::Status status = serving::Catch([&] {
      std::forward<Callback>(callback)();
      return absl::OkStatus();
    });
    if (!status.ok()) OnFault(status);
  }

 private:
  // Marks a request as this caller's, counts it until it is answered, and moves its responses to
  // the connection's thread.
  template <typename Request, typename Response>
  absl::AnyInvocable<void(Response)> Track(Request& request, size_t bytes,
                                           absl::AnyInvocable<void(Response)> reply);
  void DeliverDeferred();

  const Site& site_;
  const std::shared_ptr<Transport> transport_;
  const std::shared_ptr<serving::Carrier> carrier_ = std::make_shared<serving::Carrier>();
  std::string owner_;
  std::string id_;
  size_t unanswered_ = 0;
  size_t unanswered_bytes_ = 0;
  bool paused_ = false;
  std::list<Transport::Task> deferred_;  // the responses that came while paused
};

// Why an idle connection is closed.
absl::Status IdleError(const ConnectionLimits& limits);

}  // namespace parley::frontend
