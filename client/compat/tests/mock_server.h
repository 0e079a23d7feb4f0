// A server on loopback, built on gRPC's generated stubs. It echoes inputs as outputs.
#pragma once

#include <google/protobuf/text_format.h>

#include <stdexcept>

#include "grpc_client.h"

namespace triton::client::test {

// The model's name picks the behaviour:
//   "hang"      waits until the call is cancelled
//   "fail"      NOT_FOUND without a text; on a stream, an error for the request
//   "scripted"  answers with the text format in the request's id
//   "twice"     on a stream, two responses, and then an empty final one
class MockServer final : public inference::GRPCInferenceService::Service {
 public:
  using Request = inference::ModelInferRequest;
  using Response = inference::ModelInferResponse;
  using StreamResponse = inference::ModelStreamInferResponse;

  MockServer() {
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    server_ = builder.RegisterService(this).BuildAndStart();
    if (server_ == nullptr) throw std::runtime_error("the mock server did not start");
    address = "127.0.0.1:" + std::to_string(port);
  }
  ~MockServer() override { Die(); }

  void Die() { server_->Shutdown(std::chrono::system_clock::now()); }

  // Each request so far, in protobuf's text format, followed by its header "x-note".
  std::vector<std::string> Heard(size_t at_least = 0) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::minutes(1), [&] { return heard_.size() >= at_least; });
    return heard_;
  }

  grpc::Status ModelInfer(grpc::ServerContext* context, const Request* request,
                          Response* response) override {
    Hear(*context, *request);
    if (request->model_name() == "fail") return {grpc::StatusCode::NOT_FOUND, ""};
    Answer(*context, *request, *response);
    return grpc::Status::OK;
  }

  grpc::Status ModelStreamInfer(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<StreamResponse, Request>* stream) override {
    for (Request request; stream->Read(&request);) {
      Hear(*context, request);
      StreamResponse message;
      Response& response = *message.mutable_infer_response();
      Answer(*context, request, response);
      if (request.model_name() == "fail") message.set_error_message("no such model");
      if (request.model_name() == "twice") {
        auto& is_final = (*response.mutable_parameters())["triton_final_response"];
        is_final.set_bool_param(false);
        stream->Write(message);
        stream->Write(message);
        is_final.set_bool_param(true);
        response.clear_outputs();
        response.clear_raw_output_contents();
      }
      stream->Write(message);
    }
    return grpc::Status::OK;
  }

#define PARLEY_ANSWER(Method, text)                                                            \
  grpc::Status Method(grpc::ServerContext* context, const inference::Method##Request* request, \
                      inference::Method##Response* response) override {                        \
    Hear(*context, *request, #Method " ");                                                     \
    Parse(text, *response);                                                                    \
    return grpc::Status::OK;                                                                   \
  }
  PARLEY_ANSWER(ServerLive, "live: true")
  PARLEY_ANSWER(ServerReady, "ready: false")
  PARLEY_ANSWER(ModelReady, "ready: true")
  PARLEY_ANSWER(ServerMetadata, "name: 'mock'")
  PARLEY_ANSWER(ModelMetadata, "platform: 'echo'")
  PARLEY_ANSWER(ModelConfig, "config { max_batch_size: 8 }")
  PARLEY_ANSWER(ModelStatistics, "model_stats { inference_count: 3 }")
  PARLEY_ANSWER(RepositoryIndex, "models { name: 'm' }")
  PARLEY_ANSWER(RepositoryModelLoad, "")
  PARLEY_ANSWER(RepositoryModelUnload, "")
  PARLEY_ANSWER(TraceSetting, "settings { key: 'trace_rate' }")
  PARLEY_ANSWER(SystemSharedMemoryStatus, "regions { key: 'system' }")
  PARLEY_ANSWER(SystemSharedMemoryRegister, "")
  PARLEY_ANSWER(SystemSharedMemoryUnregister, "")
  PARLEY_ANSWER(CudaSharedMemoryStatus, "regions { key: 'cuda' }")
  PARLEY_ANSWER(CudaSharedMemoryRegister, "")
  PARLEY_ANSWER(CudaSharedMemoryUnregister, "")
#undef PARLEY_ANSWER

  std::string address;

 private:
  static void Parse(const std::string& text, google::protobuf::Message& message) {
    if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
      throw std::invalid_argument(text);
    }
  }

  static void Answer(grpc::ServerContext& context, const Request& request, Response& response) {
    while (request.model_name() == "hang" && !context.IsCancelled()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    if (request.model_name() == "scripted") return Parse(request.id(), response);
    response.set_id(request.id());
    response.set_model_name(request.model_name());
    response.set_model_version("1");
    for (int i = 0; i < request.raw_input_contents_size(); ++i) {
      auto& output = *response.add_outputs();
      output.set_name(request.inputs(i).name());
      output.set_datatype(request.inputs(i).datatype());
      *output.mutable_shape() = request.inputs(i).shape();
      response.add_raw_output_contents(request.raw_input_contents(i));
    }
  }

  void Hear(const grpc::ServerContext& context, const google::protobuf::Message& request,
            const std::string& prefix = "") {
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string text;
    if (!printer.PrintToString(request, &text)) text = "unprintable";
    const auto note = context.client_metadata().find("x-note");
    if (note != context.client_metadata().end()) {
      text.append(note->second.data(), note->second.size());
    }
    const std::scoped_lock lock(mutex_);
    heard_.push_back(prefix + text);
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> heard_;  // guarded by mutex_
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace triton::client::test
