// The bodies of infer and generate, as the message that gRPC would have carried.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "frontend/kserve/json_view.h"
#include "serving/model.h"

namespace inference {
class ModelInferRequest;
}  // namespace inference

namespace parley::frontend::kserve {

// Which outputs go after the JSON, and not in it.
struct BinaryOutputs {
  bool Has(std::string_view output) const {
    const auto found = named.find(output);
    return found == named.end() ? others : found->second;
  }

  std::map<std::string, bool, std::less<>> named;
  bool others = false;
};

// After a fault, `message` still has the parameters that were read, so that its sequence can learn
// of a failed START or END.

// `tail` is what follows the JSON.
absl::Status ReadInfer(JsonView json, std::string_view tail, inference::ModelInferRequest& message,
                       BinaryOutputs& binary);

// The body is the data of the model's only input, or of its AUDIO.
absl::Status ReadBareBody(std::string body, const serving::ModelSpec& model,
                          inference::ModelInferRequest& message);

absl::Status ReadGenerate(JsonView json, const serving::ModelSpec& model,
                          inference::ModelInferRequest& message);

}  // namespace parley::frontend::kserve
