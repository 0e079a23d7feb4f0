#include "frontend/kserve/responses.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/kserve/json_tensors.h"
#include "json/text.h"

namespace parley::frontend::kserve {
namespace {

using serving::Tensor;

// The members that start every response, after an opening brace.
std::string Head(const Echo& echo) {
  const serving::ModelSpec& model = echo.model->spec();
  return absl::StrCat(
      "{", echo.id.empty() ? "" : absl::StrCat(R"("id":)", JsonString(echo.id), ","),
      R"("model_name":)", JsonString(model.name), R"(,"model_version":")", model.version, "\"");
}

// Gives the number of elements. `bytes` adds up the data of a response.
absl::StatusOr<size_t> AppendList(const Tensor& tensor, size_t& bytes, std::string& json) {
  bytes += tensor.data.size();
  if (bytes > kMaxJsonOutputBytes) {
    return Invalid("the outputs have more than ", kMaxJsonOutputBytes,
                   " bytes, which is too much for JSON; ask infer for them with the "
                   "parameter binary_data_output");
  }
  json += '[';
  PARLEY_ASSIGN_OR_RETURN(const size_t count, AppendElements(tensor, json));
  json += ']';
  return count;
}

}  // namespace

absl::StatusOr<HttpResponse> WriteInfer(const Echo& echo, const BinaryOutputs& binary,
                                        const serving::InferResponse& response) {
  HttpResponse http{.body = Head(echo) + R"(,"outputs":[)"};
  std::string& json = http.body;
  std::vector<std::string_view> tail;
  size_t tail_bytes = 0;
  size_t listed_bytes = 0;
  for (const Tensor& tensor : response.outputs) {
    json += json.back() == '[' ? R"({"name":)" : R"(,{"name":)";
    AppendJsonString(tensor.name, json);
    absl::StrAppend(&json, R"(,"datatype":")", serving::DataTypeName(tensor.type), R"(","shape":[)",
                    absl::StrJoin(tensor.shape, ","), "]");
    if (std::ranges::count(response.shared, tensor.name, &serving::Delivery::output) > 0) {
      // Its data is in shared memory.
    } else if (binary.Has(tensor.name)) {
      absl::StrAppend(&json, R"(,"parameters":{"binary_data_size":)", tensor.data.size(), "}");
      tail.emplace_back(tensor.data);
      tail_bytes += tensor.data.size();
    } else {
      json += R"(,"data":)";
      PARLEY_RETURN_IF_ERROR(AppendList(tensor, listed_bytes, json).status());
    }
    json += '}';
  }
  json += "]}";
  if (tail.empty()) return http;
  http.content_type = "application/octet-stream";
  http.headers.emplace_back("Inference-Header-Content-Length", absl::StrCat(json.size()));
  http.body.reserve(json.size() + tail_bytes);
  for (const std::string_view data : tail) http.body += data;
  return http;
}

absl::StatusOr<HttpResponse> WriteGenerate(const Echo& echo,
                                           const serving::InferResponse& response) {
  std::string json = Head(echo);
  size_t listed_bytes = 0;
  for (const Tensor& tensor : response.outputs) {
    absl::StrAppend(&json, ",", JsonString(tensor.name), ":");
    const size_t bracket = json.size();
    PARLEY_ASSIGN_OR_RETURN(const size_t count, AppendList(tensor, listed_bytes, json));
    if (count == 1) json.erase(bracket, 1).pop_back();
  }
  json += '}';
  return HttpResponse{.body = std::move(json)};
}

}  // namespace parley::frontend::kserve
