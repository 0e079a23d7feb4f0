// The part of Triton's C interface for back ends (version 1.19) that Parley uses. The server
// defines these functions, so a plug-in leaves them undefined and links no library of Triton's.
//
// A function returns null on success, and otherwise an error that the caller owns.
#pragma once

#include <cstddef>
#include <cstdint>

namespace parley::triton {

inline constexpr uint32_t kApiMajor = 1;
inline constexpr uint32_t kApiMinor = 19;
inline constexpr uint32_t kConfigVersion = 1;

// Opaque handles.
struct Backend;
struct Error;
struct Factory;
struct Input;
struct Instance;
struct Message;
struct Model;
struct Output;
struct Request;
struct Response;

enum class Code {
  kUnknown,
  kInternal,
  kNotFound,
  kInvalidArgument,
  kUnavailable,
  kUnsupported,
  kAlreadyExists,
  kCancelled,
};
enum class DataType {};  // numbered as in model_config.proto
enum class Memory { kCpu, kCpuPinned, kGpu };
enum class Artifact { kFilesystem };
enum class ParameterType { kString, kInt, kBool, kDouble, kBytes };
enum class LogLevel { kInfo, kWarning, kError, kVerbose };

inline constexpr uint32_t kSequenceStart = 1;  // flags of a request
inline constexpr uint32_t kSequenceEnd = 2;
inline constexpr uint32_t kReleaseAll = 1;  // of a release
inline constexpr uint32_t kFinal = 1;       // of a response

extern "C" {

// Exported by a plug-in. Only Execute is required.
Error* TRITONBACKEND_Initialize(Backend*);
Error* TRITONBACKEND_Finalize(Backend*);
Error* TRITONBACKEND_ModelInitialize(Model*);
Error* TRITONBACKEND_ModelFinalize(Model*);
Error* TRITONBACKEND_ModelInstanceInitialize(Instance*);
Error* TRITONBACKEND_ModelInstanceFinalize(Instance*);
// An error leaves every request with the server. Success makes the plug-in owe each request one
// final flag and one release. The array dies on return.
Error* TRITONBACKEND_ModelInstanceExecute(Instance*, Request** requests, uint32_t count);

Error* TRITONSERVER_ErrorNew(Code, const char* text);
void TRITONSERVER_ErrorDelete(Error*);
Code TRITONSERVER_ErrorCode(Error*);
const char* TRITONSERVER_ErrorMessage(Error*);
Error* TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* text);
Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* json, size_t size);
Error* TRITONSERVER_MessageSerializeToJson(Message*, const char** json, size_t* size);
Error* TRITONSERVER_MessageDelete(Message*);

Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Error* TRITONBACKEND_BackendConfig(Backend*, Message**);  // the server keeps the message
Error* TRITONBACKEND_BackendState(Backend*, void**);
Error* TRITONBACKEND_BackendSetState(Backend*, void*);

Error* TRITONBACKEND_ModelName(Model*, const char**);
Error* TRITONBACKEND_ModelVersion(Model*, uint64_t*);
Error* TRITONBACKEND_ModelRepository(Model*, Artifact*, const char** folder);
// With both of these, the message is the caller's to delete.
Error* TRITONBACKEND_ModelConfig(Model*, uint32_t config_version, Message**);
Error* TRITONBACKEND_ModelSetConfig(Model*, uint32_t config_version, Message*);
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool* wanted);
Error* TRITONBACKEND_ModelBackend(Model*, Backend**);
Error* TRITONBACKEND_ModelState(Model*, void**);
Error* TRITONBACKEND_ModelSetState(Model*, void*);

Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model**);
Error* TRITONBACKEND_ModelInstanceState(Instance*, void**);
Error* TRITONBACKEND_ModelInstanceSetState(Instance*, void*);
// Times are nanoseconds of the steady clock.
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool success,
                                                   uint64_t start, uint64_t compute_start,
                                                   uint64_t compute_end, uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, uint64_t size, uint64_t start,
                                                        uint64_t compute_start,
                                                        uint64_t compute_end, uint64_t end);

// Each of these two fails on the other kind of id.
Error* TRITONBACKEND_RequestCorrelationId(Request*, uint64_t*);
Error* TRITONBACKEND_RequestCorrelationIdString(Request*, const char**);
Error* TRITONBACKEND_RequestFlags(Request*, uint32_t*);
Error* TRITONBACKEND_RequestIsCancelled(Request*, bool*);
Error* TRITONBACKEND_RequestParameterCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestParameter(Request*, uint32_t index, const char** key, ParameterType*,
                                      const void** value);
Error* TRITONBACKEND_RequestInputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestInput(Request*, const char* name, Input**);
Error* TRITONBACKEND_RequestInputByIndex(Request*, uint32_t index, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, uint32_t*);
Error* TRITONBACKEND_RequestOutputName(Request*, uint32_t index, const char**);
// Ends the life of the request's names and buffers.
Error* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);

// Any result may be null.
Error* TRITONBACKEND_InputProperties(Input*, const char** name, DataType*, const int64_t** shape,
                                     uint32_t* rank, uint64_t* bytes, uint32_t* buffers);
// Here and in OutputBuffer, the memory and its id go in as a wish and come back as a fact.
Error* TRITONBACKEND_InputBuffer(Input*, uint32_t index, const void** data, uint64_t* bytes,
                                 Memory*, int64_t* memory_id);

Error* TRITONBACKEND_ResponseFactoryNew(Factory**, Request*);
Error* TRITONBACKEND_ResponseFactoryDelete(Factory*);
Error* TRITONBACKEND_ResponseFactorySendFlags(Factory*, uint32_t flags);
Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseDelete(Response*);
// Consumes the response, even if it fails, but not the error.
Error* TRITONBACKEND_ResponseSend(Response*, uint32_t flags, Error*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, DataType,
                                    const int64_t* shape, uint32_t rank);
Error* TRITONBACKEND_OutputBuffer(Output*, void** data, uint64_t bytes, Memory*,
                                  int64_t* memory_id);

}  // extern "C"

}  // namespace parley::triton
