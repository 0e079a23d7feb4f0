// Inference requests and responses, between their serialized form and the serving layer's.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "serving/model.h"
#include "serving/repository.h"
#include "serving/request.h"

namespace inference {
class ModelInferRequest;
class ModelInferResponse;
class ModelStreamInferResponse;
}  // namespace inference

namespace parley::frontend {

// What the responses to a request repeat from it.
struct Echo {
  std::string id;
  serving::ModelHandle model;  // null if the request named none that exists
  bool empty_final = false;    // send a response that is nothing but the final flag
};

// Moves the tensors out of `message`. Faults go into the request's `defect`.
serving::Request DecodeRequest(inference::ModelInferRequest& message,
                               const serving::Repository& models, Echo& echo);

void EncodeResponse(const Echo& echo, serving::Response response,
                    inference::ModelInferResponse& message);

// An error travels as text that starts with the name of its code.
void EncodeStreamResponse(const Echo& echo, serving::Response response,
                          inference::ModelStreamInferResponse& message);

// The status's message, never empty, in UTF-8, and short enough for gRPC's trailers.
std::string ErrorText(const absl::Status& status);

}  // namespace parley::frontend
