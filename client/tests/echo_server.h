// A real gRPC server on loopback. It echoes inputs, except that the model "silent" never answers
// and the model "blank" fails with PERMISSION_DENIED and no text.
#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <memory>
#include <string>

#include "replies.h"
#include "support.h"

namespace parley::client::test {

class EchoServer final : private grpc::CallbackGenericService {
 public:
  explicit EchoServer(
      std::shared_ptr<grpc::ServerCredentials> credentials = grpc::InsecureServerCredentials(),
      bool takes_gzip = true) {
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort("127.0.0.1:0", std::move(credentials), &port);
    builder.SetMaxReceiveMessageSize(INT_MAX);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, takes_gzip);
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    address = "127.0.0.1:" + std::to_string(port);
  }

  ~EchoServer() override { server_->Shutdown(std::chrono::system_clock::now()); }

  std::string address;

 private:
  // Its responses' parameters are the call's headers, and "peer".
  class Reactor final : public grpc::ServerGenericBidiReactor {
   public:
    explicit Reactor(grpc::GenericCallbackServerContext& context) : context_(context) {
      StartRead(&buffer_);
    }

   private:
    void OnReadDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::OK);
      pb::ModelInferRequest request;
      if (!grpc::SerializationTraits<pb::ModelInferRequest>::Deserialize(&buffer_, &request).ok()) {
        return Finish({grpc::INTERNAL, "bad request"});
      }
      if (request.model_name() == "blank") return Finish({grpc::PERMISSION_DENIED, ""});
      if (request.model_name() == "silent") {
        if (--silence_ == 0) Finish(grpc::Status::CANCELLED);
        return;
      }
      pb::ModelInferResponse response = Echo(request);
      auto& parameters = *response.mutable_parameters();
      parameters["peer"].set_string_param(context_.peer());
      for (const auto& [name, value] : context_.client_metadata()) {
        parameters[std::string(name.data(), name.size())].set_string_param(value.data(),
                                                                           value.size());
      }
      const bool stream = context_.method().find("Stream") != std::string::npos;
      const grpc::Slice bytes(stream ? InStream(response).SerializeAsString()
                                     : response.SerializeAsString());
      buffer_ = grpc::ByteBuffer(&bytes, 1);
      StartWrite(&buffer_);
    }

    void OnWriteDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::CANCELLED);
      buffer_.Clear();
      StartRead(&buffer_);
    }

    void OnCancel() override {
      if (--silence_ == 0) Finish(grpc::Status::CANCELLED);
    }

    void OnDone() override { delete this; }

    grpc::GenericCallbackServerContext& context_;
    grpc::ByteBuffer buffer_;
    std::atomic<int> silence_ = 2;  // a silent call ends when it is both read and cancelled
  };

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new Reactor(*context);
  }

  std::unique_ptr<grpc::Server> server_;
};

}  // namespace parley::client::test
