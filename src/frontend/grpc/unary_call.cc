// Every method but ModelStreamInfer: one request, one response.
#include <atomic>
#include <utility>

#include "frontend/grpc/calls.h"
#include "frontend/grpc/metadata.h"
#include "frontend/grpc/responses.h"
#include "frontend/triton/queries.h"

namespace parley::frontend {
namespace {

class UnaryCall final : public Call {
 public:
  UnaryCall(Rpc& rpc, CallHost& host, Owner owner, std::string_view method)
      : Call(rpc), host_(host), owner_(std::move(owner)), method_(method) {}

  void Start(const absl::Status& admitted) {
    if (!owner_.ok()) {
      Fail(owner_.status());
    } else if (admitted.ok() || AccessFor(method_) == Access::kAnyone) {
      // A probe must not take a busy server for a dead one.
      StartRead(buffer_);
    } else {
      Fail(admitted);
    }
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) {
      Fail(absl::InvalidArgumentError("the call has no request"));
    } else if (method_ == "ModelInfer") {
      Infer();
    } else {
      Query();
    }
  }

  void Infer() {
    const auto identify = [this] { return ClientOf(context(), 0); };
    serving::InferRequest request = DecodeRequest(buffer_, host_.service(), *owner_, identify,
                                                  host_.max_request_bytes(), echo_);
    request.carrier = carrier_;
    request.unary = true;
    // The call lives until it is finished, which only this reply does.
    host_.Submit(echo_.model, std::move(request), [this](serving::InferResponse response) {
      // A call that lingers must not keep its model from unloading.
      const Echo echo = std::move(echo_);
      if (response.status.ok()) {
        Succeed(EncodeResponse(echo, std::move(response)));
      } else {
        Fail(response.status);
      }
    });
  }

  void Query() {
    grpc::Slice request;
    if (!buffer_.DumpToSingleSlice(&request).ok())
      return Fail(absl::InvalidArgumentError("the request cannot be read"));
    buffer_.Clear();
    AnswerQuery(method_, {reinterpret_cast<const char*>(request.begin()), request.size()},
                host_.service(), [this](const absl::StatusOr<std::string>& answer) {
                  if (!answer.ok()) return Fail(answer.status());
                  const grpc::Slice slice(*answer);
                  Succeed(grpc::ByteBuffer(&slice, 1));
                });
  }

  void Succeed(const grpc::ByteBuffer& response) {
    answered_ = true;
    FinishWith(response);
  }

  void Fail(const absl::Status& status) {
    answered_ = true;
    Finish(ToGrpc(status));
  }

  // Between its calls, a sequence of unary requests has no carrier to lose.
  void OnCancel() override {
    if (!answered_) host_.sequences().Lose(*carrier_);
  }

  void OnDone() override { host_.Remove(this); }

  CallHost& host_;
  const Owner owner_;
  const std::string_view method_;
  const std::shared_ptr<serving::Carrier> carrier_ = std::make_shared<serving::Carrier>();
  grpc::ByteBuffer buffer_;
  Echo echo_;
  std::atomic<bool> answered_ = false;
};

}  // namespace

Call* StartUnaryCall(Rpc& rpc, CallHost& host, Owner owner, std::string_view method) {
  const auto call = std::make_shared<UnaryCall>(rpc, host, std::move(owner), method);
  call->Start(host.Add(call));
  return call.get();
}

}  // namespace parley::frontend
