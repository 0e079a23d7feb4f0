// The server's side of the C interface.

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>

#include "triton_backend/host.h"

// Takes the host's lock, and makes the call fail if the test wants that.
#define ENTER()                             \
  Host& host = Host::Current();             \
  const std::lock_guard lock(host.mutex);   \
  if (Error* error = host.Call(__func__)) { \
    return error;                           \
  }

namespace parley::triton {
namespace {

// For a call that has its effect even if it fails.
Error* Outcome(const char* function) { return Host::Current().Call(function); }

std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(Host::Current().mutex); }

Request& Live(Request* request) {
  EXPECT_FALSE(request->released) << "a request was used after its release";
  return *request;
}

template <typename T, typename Value>
Error* Give(T* result, const Value& value) {
  if (result != nullptr) *result = static_cast<T>(value);
  return nullptr;
}

template <typename T>
Error* Make(T** result, T value) {
  ++Host::Current().undeleted;
  return Give(result, new T(std::move(value)));
}

template <typename T>
Error* Delete(T* object) {
  const auto lock = Lock();
  --Host::Current().undeleted;
  delete object;
  return nullptr;
}

void Record(Request& request, Request::Sent sent, uint32_t flags) {
  EXPECT_FALSE(request.final) << "a response came after the final flag";
  request.final = flags == kFinal;
  request.sent.push_back(std::move(sent));
}

void CheckReport(const Instance& instance, std::initializer_list<uint64_t> times) {
  EXPECT_FALSE(instance.finalized);
  EXPECT_TRUE(std::ranges::is_sorted(times));
}

}  // namespace

extern "C" {

Error* TRITONSERVER_ErrorNew(Code code, const char* text) {
  return Host::Current().NewError(code, text);
}
void TRITONSERVER_ErrorDelete(Error* error) { Delete(error); }
Code TRITONSERVER_ErrorCode(Error* error) { return error->code; }
const char* TRITONSERVER_ErrorMessage(Error* error) { return error->text.c_str(); }

Error* TRITONSERVER_LogMessage(LogLevel, const char*, int, const char* text) {
  ENTER();
  host.log.append(text).append("\n");
  return nullptr;
}
Error* TRITONSERVER_MessageNewFromSerializedJson(Message** message, const char* json, size_t size) {
  ENTER();
  return Make(message, {{json, size}});
}
Error* TRITONSERVER_MessageSerializeToJson(Message* message, const char** json, size_t* size) {
  ENTER();
  *json = message->json.data();
  return Give(size, message->json.size());
}
Error* TRITONSERVER_MessageDelete(Message* message) { return Delete(message); }

Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor) {
  ENTER();
  *major = kApiMajor;
  return Give(minor, host.api_minor);
}
Error* TRITONBACKEND_BackendConfig(Backend* backend, Message** message) {
  ENTER();
  return Give(message, &backend->config);
}
Error* TRITONBACKEND_BackendState(Backend* backend, void** state) {
  ENTER();
  return Give(state, backend->state);
}
Error* TRITONBACKEND_BackendSetState(Backend* backend, void* state) {
  ENTER();
  return Give(&backend->state, state);
}

Error* TRITONBACKEND_ModelName(Model*, const char** name) {
  ENTER();
  return Give(name, "speech");
}
Error* TRITONBACKEND_ModelVersion(Model*, uint64_t* version) {
  ENTER();
  return Give(version, 1);
}
Error* TRITONBACKEND_ModelRepository(Model* model, Artifact*, const char** folder) {
  ENTER();
  return Give(folder, model->folder.c_str());
}
Error* TRITONBACKEND_ModelConfig(Model* model, uint32_t version, Message** message) {
  ENTER();
  EXPECT_EQ(version, 1);
  return Make(message, {model->config});
}
Error* TRITONBACKEND_ModelSetConfig(Model* model, uint32_t, Message* message) {
  ENTER();
  EXPECT_TRUE(host.auto_complete);
  return Give(&model->config, message->json);
}
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool* wanted) {
  ENTER();
  return Give(wanted, host.auto_complete);
}
Error* TRITONBACKEND_ModelBackend(Model*, Backend** backend) {
  ENTER();
  return Give(backend, &host.backend);
}
Error* TRITONBACKEND_ModelState(Model* model, void** state) {
  ENTER();
  return Give(state, model->state);
}
Error* TRITONBACKEND_ModelSetState(Model* model, void* state) {
  ENTER();
  return Give(&model->state, state);
}

Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model** model) {
  ENTER();
  return Give(model, &host.model);
}
Error* TRITONBACKEND_ModelInstanceState(Instance* instance, void** state) {
  ENTER();
  return Give(state, instance->state);
}
Error* TRITONBACKEND_ModelInstanceSetState(Instance* instance, void* state) {
  ENTER();
  return Give(&instance->state, state);
}
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance* instance, Request* request,
                                                   bool success, uint64_t start,
                                                   uint64_t compute_start, uint64_t compute_end,
                                                   uint64_t end) {
  ENTER();
  CheckReport(*instance, {start, compute_start, compute_end, end});
  EXPECT_FALSE(Live(request).success.has_value()) << "a request was counted twice";
  request->success = success;
  request->start = start;
  return Give(&request->compute_ns, compute_end - compute_start);
}
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance* instance, uint64_t size,
                                                        uint64_t start, uint64_t compute_start,
                                                        uint64_t compute_end, uint64_t end) {
  ENTER();
  CheckReport(*instance, {start, compute_start, compute_end, end});
  instance->batches.push_back(size);
  return nullptr;
}

Error* TRITONBACKEND_RequestCorrelationId(Request* request, uint64_t* id) {
  ENTER();
  if (std::holds_alternative<std::string>(Live(request).id)) {
    return host.NewError(Code::kInvalidArgument, "the id is a string");
  }
  const auto* number = std::get_if<uint64_t>(&request->id);
  return Give(id, number != nullptr ? *number : 0);
}
Error* TRITONBACKEND_RequestCorrelationIdString(Request* request, const char** id) {
  ENTER();
  const auto* text = std::get_if<std::string>(&Live(request).id);
  if (text == nullptr) return host.NewError(Code::kInvalidArgument, "the id is a number");
  return Give(id, text->c_str());
}
Error* TRITONBACKEND_RequestFlags(Request* request, uint32_t* flags) {
  ENTER();
  return Give(flags, Live(request).flags);
}
Error* TRITONBACKEND_RequestIsCancelled(Request* request, bool* cancelled) {
  ENTER();
  return Give(cancelled, Live(request).cancelled);
}
Error* TRITONBACKEND_RequestParameterCount(Request* request, uint32_t* count) {
  ENTER();
  return Give(count, Live(request).parameters.size());
}
Error* TRITONBACKEND_RequestParameter(Request* request, uint32_t index, const char** key,
                                      ParameterType* type, const void** value) {
  ENTER();
  const auto& [name, parameter] = Live(request).parameters.at(index);
  const std::vector<ParameterType> types = {ParameterType::kBool, ParameterType::kInt,
                                            ParameterType::kDouble, ParameterType::kString};
  *key = name.c_str();
  *type = types.at(parameter.index());
  if (const auto* text = std::get_if<std::string>(&parameter)) return Give(value, text->c_str());
  return std::visit([&](const auto& held) { return Give(value, &held); }, parameter);
}
Error* TRITONBACKEND_RequestInputCount(Request* request, uint32_t* count) {
  ENTER();
  return Give(count, Live(request).inputs.size());
}
Error* TRITONBACKEND_RequestInput(Request* request, const char* name, Input** input) {
  ENTER();
  for (Input& held : Live(request).inputs) {
    if (held.tensor.name == name) return Give(input, &held);
  }
  return host.NewError(Code::kInvalidArgument, "there is no such input");
}
Error* TRITONBACKEND_RequestInputByIndex(Request* request, uint32_t index, Input** input) {
  ENTER();
  return Give(input, &Live(request).inputs.at(index));
}
Error* TRITONBACKEND_RequestOutputCount(Request* request, uint32_t* count) {
  ENTER();
  return Give(count, Live(request).outputs.size());
}
Error* TRITONBACKEND_RequestOutputName(Request* request, uint32_t index, const char** name) {
  ENTER();
  return Give(name, Live(request).outputs.at(index).c_str());
}
Error* TRITONBACKEND_RequestRelease(Request* request, uint32_t flags) {
  const auto lock = Lock();
  EXPECT_EQ(flags, kReleaseAll);
  Live(request).released = true;
  for (Input& input : request->inputs) {
    std::ranges::fill(input.tensor.name, '?');
    for (std::string& piece : input.pieces) std::ranges::fill(piece, '\xff');  // floats become NaN
  }
  for (std::string& name : request->outputs) std::ranges::fill(name, '?');
  Host::Current().changed.notify_all();
  return Outcome(__func__);
}

Error* TRITONBACKEND_InputProperties(Input* input, const char** name, DataType* type,
                                     const int64_t** shape, uint32_t* rank, uint64_t* bytes,
                                     uint32_t* buffers) {
  ENTER();
  Live(input->request);
  Give(name, input->tensor.name.c_str());
  Give(type, input->tensor.type);
  Give(shape, input->tensor.shape.data());
  Give(rank, input->tensor.shape.size());
  Give(bytes, input->tensor.data.size());
  return Give(buffers, input->pieces.size());
}
// Touching GPU memory crashes, unless the GPU is emulated.
static bool IsOutOfReach(Memory memory) {
  return memory == Memory::kGpu && !Host::Current().emulates_gpu;
}
Error* TRITONBACKEND_InputBuffer(Input* input, uint32_t index, const void** data, uint64_t* bytes,
                                 Memory* memory, int64_t*) {
  ENTER();
  Live(input->request);
  *memory = input->memory;
  *data = IsOutOfReach(input->memory) ? reinterpret_cast<const void*>(8)
                                      : input->pieces.at(index).data();
  return Give(bytes, input->pieces.at(index).size());
}

Error* TRITONBACKEND_ResponseFactoryNew(Factory** factory, Request* request) {
  ENTER();
  return Make(factory, {&Live(request)});
}
Error* TRITONBACKEND_ResponseFactoryDelete(Factory* factory) { return Delete(factory); }
Error* TRITONBACKEND_ResponseFactorySendFlags(Factory* factory, uint32_t flags) {
  const auto lock = Lock();
  Record(*factory->request, {.only_flag = true}, flags);
  return Outcome(__func__);
}
Error* TRITONBACKEND_ResponseNew(Response** response, Request* request) {
  ENTER();
  return Make(response, {&Live(request)});
}
Error* TRITONBACKEND_ResponseDelete(Response* response) { return Delete(response); }
Error* TRITONBACKEND_ResponseSend(Response* response, uint32_t flags, Error* error) {
  const auto lock = Lock();
  Request::Sent sent;
  if (error != nullptr) sent.error = *error;
  for (const Output& output : response->outputs) {
    std::string_view data = output.data;
    sent.outputs[output.name] = serving::TakeBytesElement(data).value_or("(malformed)");
    EXPECT_EQ(data, "");
  }
  Record(*response->request, std::move(sent), flags);
  Delete(response);
  return Outcome(__func__);
}
Error* TRITONBACKEND_ResponseOutput(Response* response, Output** output, const char* name,
                                    DataType type, const int64_t* shape, uint32_t rank) {
  ENTER();
  EXPECT_EQ(static_cast<serving::DataType>(type), serving::DataType::kBytes);
  EXPECT_EQ(std::vector(shape, shape + rank), std::vector<int64_t>({1, 1}));
  EXPECT_EQ(std::ranges::count(response->request->outputs, name), 1) << name << " is unasked for";
  response->outputs.push_back({response->request, name});
  return Give(output, &response->outputs.back());
}
Error* TRITONBACKEND_OutputBuffer(Output* output, void** data, uint64_t bytes, Memory* memory,
                                  int64_t*) {
  ENTER();
  output->data.resize(bytes);
  *memory = output->request->output_memory;
  return Give(data, IsOutOfReach(*memory) ? reinterpret_cast<char*>(8) : output->data.data());
}

}  // extern "C"

}  // namespace parley::triton
