// The tensors, options and results of the triton::client interface. Needs only C++17.
#pragma once

// More than this file needs: programs written for Triton's header count on getting these from it.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iostream>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace parley::client::compat {
class Session;
struct TensorAccess;
}  // namespace parley::client::compat

namespace triton::client {

constexpr int MAX_GRPC_MESSAGE_SIZE = INT32_MAX;  // NOLINT(readability-identifier-naming)

// Success is the empty message.
class Error {
 public:
  explicit Error(std::string message = "") : message_(std::move(message)) {}

  const std::string& Message() const { return message_; }
  bool IsOk() const { return message_.empty(); }

  static const Error Success;

 private:
  std::string message_;
};

std::ostream& operator<<(std::ostream& out, const Error& error);

struct InferStat {
  size_t completed_request_count = 0;
  uint64_t cumulative_total_request_time_ns = 0;
  uint64_t cumulative_send_time_ns = 0;
  uint64_t cumulative_receive_time_ns = 0;
};

struct RequestParameter {
  std::string name;  // not sent; the key in InferOptions::request_parameters is
  std::string value;
  std::string type;  // "string", "int", "bool" or "double"
};

struct InferOptions {
  explicit InferOptions(std::string model_name) : model_name_(std::move(model_name)) {}

  std::string model_name_;
  std::string model_version_;
  std::string request_id_;
  uint64_t sequence_id_ = 0;  // wins over sequence_id_str_
  std::string sequence_id_str_;
  bool sequence_start_ = false;
  bool sequence_end_ = false;
  uint64_t priority_ = 0;
  uint64_t server_timeout_ = 0;  // microseconds in the server's queue
  uint64_t client_timeout_ = 0;  // microseconds for the call; not used on a stream
  bool triton_enable_empty_final_response_ = false;
  std::unordered_map<std::string, RequestParameter> request_parameters;
};

// What inputs and requested outputs have in common.
class NamedTensor {
 public:
  const std::string& Name() const { return name_; }

  Error SetSharedMemory(const std::string& region, size_t byte_size, size_t offset = 0);
  bool IsSharedMemory() const { return shared_; }
  Error SharedMemoryInfo(std::string* region, size_t* byte_size, size_t* offset) const;

  // Has no effect on gRPC.
  bool BinaryData() const { return binary_; }
  Error SetBinaryData(bool binary);

 protected:
  explicit NamedTensor(std::string name) : name_(std::move(name)) {}
  ~NamedTensor() = default;

  void LeaveSharedMemory() { shared_ = false; }
  size_t shared_byte_size() const { return byte_size_; }

 private:
  std::string name_;
  bool binary_ = true;
  bool shared_ = false;
  std::string region_;
  size_t byte_size_ = 0;
  size_t offset_ = 0;
};

// Any number of calls may read one input at once. They are done with it when they return.
class InferInput : public NamedTensor {
 public:
  // The caller deletes `*input`.
  static Error Create(InferInput** input, const std::string& name, const std::vector<int64_t>& dims,
                      const std::string& datatype);

  const std::string& Datatype() const { return datatype_; }
  const std::vector<int64_t>& Shape() const { return shape_; }
  Error SetShape(const std::vector<int64_t>& dims);

  // Drops the data, or the place in shared memory.
  Error Reset();
  // These two borrow the bytes until Reset, and each call sends them as they are by then.
  Error AppendRaw(const std::vector<uint8_t>& bytes);
  Error AppendRaw(const uint8_t* bytes, size_t byte_size);
  // Copies the elements of a BYTES tensor.
  Error AppendFromString(const std::vector<std::string>& elements);

  // The piece that was appended first.
  Error RawData(const uint8_t** bytes, size_t* byte_size);
  Error ByteSize(size_t* byte_size) const;

 private:
  friend struct parley::client::compat::TensorAccess;

  struct Piece {
    const uint8_t* bytes;
    size_t size;
    std::shared_ptr<const std::string> owner;
  };

  InferInput(std::string name, std::vector<int64_t> dims, std::string datatype);

  std::vector<int64_t> shape_;
  std::string datatype_;
  std::vector<Piece> pieces_;
};

class InferRequestedOutput : public NamedTensor {
 public:
  // The caller deletes `*output`. `datatype` has no effect on gRPC.
  static Error Create(InferRequestedOutput** output, const std::string& name,
                      size_t class_count = 0, const std::string& datatype = "");

  size_t ClassificationCount() const { return class_count_; }
  Error UnsetSharedMemory();

 private:
  InferRequestedOutput(std::string name, size_t class_count)
      : NamedTensor(std::move(name)), class_count_(class_count) {}

  size_t class_count_;
};

// Whoever is given a result deletes it. It may outlive its client.
class InferResult {
 public:
  virtual ~InferResult() = default;

  virtual Error RequestStatus() const = 0;
  virtual Error ModelName(std::string* name) const = 0;
  virtual Error ModelVersion(std::string* version) const = 0;
  virtual Error Id(std::string* id) const = 0;

  virtual Error Shape(const std::string& output, std::vector<int64_t>* shape) const = 0;
  virtual Error Datatype(const std::string& output, std::string* datatype) const = 0;
  // The bytes last as long as the result.
  virtual Error RawData(const std::string& output, const uint8_t** bytes,
                        size_t* byte_size) const = 0;
  virtual Error StringData(const std::string& output, std::vector<std::string>* elements) const = 0;

  virtual Error IsFinalResponse(bool* is_final) const = 0;
  // Final, and without outputs.
  virtual Error IsNullResponse(bool* is_null) const = 0;
  virtual std::string DebugString() const = 0;
};

// Cancels one asynchronous call. The caller deletes it; that does not cancel.
class CallContext {
 public:
  virtual ~CallContext() = default;

  // Does nothing once the call has ended.
  virtual Error Cancel() = 0;
};

class InferenceServerClient {
 public:
  using OnCompleteFn = std::function<void(InferResult*)>;
  using OnMultiCompleteFn = std::function<void(std::vector<InferResult*>)>;

  virtual ~InferenceServerClient() = default;

  virtual Error ClientInferStat(InferStat* stat) const = 0;
};

}  // namespace triton::client
