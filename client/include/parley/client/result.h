// One response of a model, or the reason why there is none.
//
//   InferResult result = client.Infer(request);
//   StatusOr<Array<float>> scores = result.Values<float>("SCORES");
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "parley/client/buffer.h"
#include "parley/client/request.h"
#include "parley/client/status.h"

namespace inference {
class ModelInferResponse;
}

namespace parley::client {
namespace internal {
struct ResultData;
}

struct Output {
  std::string name;
  std::string datatype;
  Shape shape;
  // In the raw layout, even if the server sent typed contents. Empty if it is in shared memory.
  // Its size is the server's word; Values and Strings check it against the shape.
  std::string_view bytes;
};

// Immutable, and cheap to copy. References and views live as long as any copy does.
class InferResult {
 public:
  // A failure that no server has answered.
  explicit InferResult(Status failure = {StatusCode::kUnknown, "there is no result yet"});
  explicit InferResult(std::shared_ptr<const internal::ResultData> data);
  // No move, so that no result is ever hollow.
  InferResult(const InferResult&) = default;
  InferResult& operator=(const InferResult&) = default;

  bool ok() const { return status().ok(); }
  const Status& status() const;

  const std::string& id() const;
  const std::string& model() const;
  const std::string& version() const;
  // No more responses to the request will come.
  bool final() const;
  Parameters parameters() const;

  const std::vector<Output>& outputs() const;
  // Null if there is none of that name.
  const Output* Find(std::string_view name) const;

  // These three give status() if that is an error, and otherwise NOT_FOUND for an absent output,
  // INVALID_ARGUMENT for another type, and DATA_LOSS for data that does not fit its shape.
  template <typename T>
  StatusOr<Array<T>> Values(std::string_view name) const {
    StatusOr<Buffer> bytes = Checked(name, DataTypeOf<T>(), sizeof(T));
    if (!bytes.ok()) return bytes.status();
    return Array<T>(*std::move(bytes));
  }
  // The elements of a BYTES output.
  StatusOr<std::vector<std::string>> Strings(std::string_view name) const;
  // The same without a copy.
  StatusOr<std::vector<std::string_view>> StringViews(std::string_view name) const;

  // An output of any type, unchecked. It can be the data of another request's input.
  StatusOr<Buffer> Bytes(std::string_view name) const;

  // As it came; include parley/client/messages.h to read it.
  const inference::ModelInferResponse& message() const;

 private:
  StatusOr<Buffer> Checked(std::string_view name, std::string_view datatype, size_t width) const;

  std::shared_ptr<const internal::ResultData> data_;
};

}  // namespace parley::client
